package bwrap

import (
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/linux/confine"
	"sbx/internal/rules"
	"sbx/profile"
)

// LandlockABI returns the version of Landlock that sbx would use, or 0 if the kernel has none.
func LandlockABI() int {
	if limit, err := strconv.Atoi(newestABI); err == nil {
		return min(confine.LandlockABI(), limit)
	}
	return confine.LandlockABI()
}

// newestABI is set when linking, by tests that play an older kernel.
var newestABI string

func needsOf(spec backend.Spec) confine.Needs {
	isolation := spec.Policy.Isolation
	return confine.Needs{
		NoGate: gateObstacle(spec.Policy), Trace: spec.Trace,
		AllSockets: isolation.AllUnixSockets, HostProc: isolation.WeakerNested, UserNamespaces: isolation.NestedUserNamespaces,
	}
}

// caseFolding are the file systems that may take ".BASHRC" for ".bashrc", which the gate would not.
var caseFolding = []int64{
	unix.MSDOS_SUPER_MAGIC, unix.EXFAT_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC, unix.V9FS_MAGIC,
	unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, ntfs3Magic, vboxMagic, fakeownerMagic,
}

const (
	ntfs3Magic     = 0x7366746e
	vboxMagic      = 0x786f4256
	fakeownerMagic = 0x6a656a63 // Docker Desktop's shared folders
	casefoldFlag   = 0x40000000 // FS_CASEFOLD_FL
)

// gateObstacle says why the policy rules the gate out on any host, or returns "".
func gateObstacle(policy *profile.Policy) string {
	switch isolation := policy.Isolation; {
	case isolation.Placeholders:
		return "filesystem.placeholders is set"
	case isolation.WeakerNested:
		return "enableWeakerNestedSandbox is set"
	case isolation.NestedUserNamespaces:
		return "allowNestedUserNamespaces is set"
	}
	for _, p := range policy.Files.Points {
		if p.Access != rules.Writable || p.Kind != fspath.Dir || p.Setup == fsplan.SetupPrivate || !policy.Files.Rules.DeniesBeneath(p.Path) {
			continue
		}
		if fspath.Within(p.Path, "/dev") { // all of which Landlock leaves writable
			return p.Path + " is in /dev"
		}
		if foldsCase(p.Path) {
			return "the file system of " + p.Path + " may ignore letter case"
		}
	}
	return ""
}

func foldsCase(dir string) bool {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var fs unix.Statfs_t
	flags, _ := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS) // 0 where there are none
	return flags&casefoldFlag != 0 || unix.Fstatfs(fd, &fs) == nil && slices.Contains(caseFolding, fs.Type)
}
