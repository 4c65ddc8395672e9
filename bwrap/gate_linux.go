package bwrap

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"sbx/bwrap/internal/filter"
	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/linux/gate"
	"sbx/internal/reserve"
	"sbx/internal/rules"
	"sbx/internal/sweep"
	"sbx/profile"
)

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

// GateObstacle says why a run under policy cannot have the gate, as far as
// that shows beforehand. Otherwise it returns "", and [Start] may yet return a [*NoGateError].
func GateObstacle(policy *profile.Policy) string {
	switch isolation := policy.Isolation; {
	case isolation.Placeholders:
		return "filesystem.placeholders is set"
	case isolation.WeakerNested:
		return "enableWeakerNestedSandbox is set"
	case isolation.NestedUserNamespaces:
		return "allowNestedUserNamespaces is set"
	case LandlockABI() < abiRefer:
		return "this kernel lacks Landlock ABI 2"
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

// BareRules returns the policy's file rules without the text that only explains them.
func BareRules(policy *profile.Policy) []*rules.FileRule {
	var rules []*rules.FileRule
	for _, r := range policy.Files.Rules.All() {
		rules = append(rules, bare(r))
	}
	return rules
}

// openPlaces are the writable mounts in which there is nothing to protect.
func (in *initProcess) openPlaces() []string { return openPlaces(in.Plan, in.rules) }

func openPlaces(plan Plan, rules *rules.RuleSet) []string {
	return append(slices.DeleteFunc(plan.Writable(), rules.DeniesBeneath), "/dev/shm")
}

// opensUsersPlace reports whether any of the open places is not sbx's own. It does not wait for the mounts.
func (in *initProcess) opensUsersPlace() bool {
	return slices.ContainsFunc(openPlaces(in.Plan, rules.NewRuleSet(in.Rules...)), func(dir string) bool {
		return dir != "/dev/shm" && !slices.Contains(in.Sweep.Transient, dir)
	})
}

// canInspect fails if init may not read the command's memory and descriptors.
func (in *initProcess) canInspect() error {
	if scope := sysctl("kernel/yama/ptrace_scope"); scope == "3" || scope == "2" && !in.Capable {
		return errors.New("kernel.yama.ptrace_scope is " + scope)
	}
	// A container's seccomp profile may forbid these calls. With no arguments they do nothing.
	for _, call := range []uintptr{unix.SYS_PROCESS_VM_READV, unix.SYS_PIDFD_GETFD} {
		if _, _, errno := unix.Syscall6(call, ^uintptr(0), 0, 0, 0, 0, 0); errno == unix.EPERM || errno == unix.ENOSYS {
			return fmt.Errorf("init may not inspect the command: %w", errno)
		}
	}
	return nil
}

func (in *initProcess) startGate(c confinement) (err error) {
	config := gate.Config{
		Rules: in.rules, Temp: in.Temp, Pinned: map[string]bool{}, Shared: in.shared,
		Broker: c.variant.Sockets == filter.SocketsBrokered, Sockets: in.Sockets, Repeats: c.repeats,
		SafeRemote: func(checkout, path string) bool {
			return !slices.ContainsFunc(append(slices.Clip(in.Checkouts), checkout), func(from string) bool { return !in.Sweep.SafeRemote(from, path) })
		},
		Report: in.report, Touching: func(dir string) { reserve.MarkTouched(in.journal, dir) },
	}
	for _, pin := range in.Pinned {
		config.Pinned[pin.Path] = true
	}
	for _, fd := range in.streams.fds[1:] {
		if st := (unix.Stat_t{}); unix.Fstat(fd, &st) == nil {
			config.Streams = append(config.Streams, st)
		}
	}
	if in.Gate {
		config.Open, config.GitConfigs, config.WatchRepos = in.openPlaces(), in.GitConfigs, in.WatchRepos
	}
	if in.mounts != nil {
		config.Mounts = in.mounts
	}
	in.gate, err = gate.Start(c.listener, config)
	return err
}

// disarm sweeps what the gate has noted.
func (in *initProcess) disarm(held []sweep.Held) {
	for _, n := range in.Sweep.RunHeld(held, in.openPlaces()) {
		_ = in.launcher.send(message{kind: msgNotice, text: n.Text + "\x00" + n.Hint}) // nobody else to tell
	}
}

// report waits until the launcher has told the user, so that sbx's line does
// not land in the middle of the command's own complaint.
func (in *initProcess) report(r gate.Refusal) {
	told, theirs, err := newChannelPair()
	if err != nil {
		return
	}
	defer told.close()
	m := message{kind: msgRefused, text: r.Path + "\x00" + r.Why, fds: []int{rawFD(theirs)}}
	if r.Read {
		m.value = 1
	}
	_ = in.launcher.send(m) // obey notices if it has gone
	theirs.Close()
	_, _ = told.receive() // it only ever closes
}
