package seatbelt

import (
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/rules"
)

const sameSandbox filter = "(target same-sandbox)"

func (w *writer) processes() {
	w.section("Processes")
	w.always("a child inherits the sandbox", "allow process-exec process-fork")
	w.always("(deny default) omits these, and pidinfo shows the environment of sbx, which holds the real secrets",
		"deny process-info* process-info-pidinfo")
	w.allow("job control and debuggers, among the command's own processes",
		"signal process-info* process-info-pidinfo mach-priv-task-port", sameSandbox)
	w.always("Python's multiprocessing", "allow ipc-posix-sem")
	w.always("LMDB, in Parcel and Angular; no filter can pick out the command's own", "allow ipc-sysv-sem")
	w.allow("shared memory of Python's multiprocessing and of OpenMP; other programs' stays closed",
		"ipc-posix-shm*", named("ipc-posix-name-prefix", "/psm_"), named("ipc-posix-name-prefix", "/__KMP_REGISTERED_LIB_"))
	w.allow("runtimes ask about sleep and wake", "iokit-open", named("iokit-registry-entry-class", "RootDomainUserClient"))
	w.deny("F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file through a read-only descriptor", "system-fcntl", "(fcntl-command 80 110)")
}

func (w *writer) sysctls() {
	w.section("System information")
	w.allow("runtimes size themselves to the hardware", "sysctl-read", slices.Concat(
		each("sysctl-name", "hw.", `activecpu busfrequency_compat byteorder cacheconfig cachelinesize cachelinesize_compat cpufamily
			cpufrequency cpufrequency_compat cputype l1dcachesize_compat l1icachesize_compat l2cachesize_compat l3cachesize_compat
			logicalcpu logicalcpu_max machine memsize model ncpu nperflevels packages pagesize pagesize_compat physicalcpu
			physicalcpu_max tbfrequency_compat vectorunit`),
		each("sysctl-name", "", "machdep.ptrauth_enabled sysctl.proc_cputype vm.loadavg"),
		each("sysctl-name-prefix", "", "hw.optional. hw.perflevel machdep.cpu."))...)
	w.allow("uname, limits and the system's version", "sysctl-read", append(
		each("sysctl-name", "kern.", `argmax bootargs hostname maxfiles maxfilesperproc maxproc ngroups osproductversion osrelease ostype
			osvariant_status osversion secure_kernel tcsm_available tcsm_enable usrstack64 version willshutdown`),
		named("sysctl-name", "security.mac.lockdown_mode_state"))...)
	w.allow("Python's ProcessPoolExecutor asks how many semaphores there can be", "sysctl-read", each("sysctl-name", "kern.sysv.", "semmni semmns")...)
	w.allow("a process's parent and group, and the list of network interfaces", "sysctl-read",
		each("sysctl-name-prefix", "", "kern.proc.pid. kern.proc.pgrp. net.routetable.")...)
	w.allow("V8 sets the first for its own threads; Java's query of the second counts as a write", "sysctl-write",
		each("sysctl-name", "kern.", "tcsm_enable grade_cputype")...)
	w.deny("the other way to the environment of sbx", "sysctl-read", named("sysctl-name-prefix", "kern.procargs"))
}

const keychainServices = "SecurityServer securityd securityd.xpc security.keychaind secd security.agent"

func (w *writer) services() {
	w.section("Services")
	isolation := w.policy.Isolation
	lookUp := func(reason, names string) {
		w.allow(reason, "mach-lookup", each("global-name", "com.apple.", names)...)
	}
	w.deny("an XPC service runs outside the sandbox", "mach-lookup", named("xpc-service-name-prefix", ""))
	lookUp("users, groups and the per-user directories", "system.opendirectoryd.libinfo system.opendirectoryd.membership bsd.dirhelper")
	lookUp("logging and notifications, which the C library sets up", "logd system.logger system.notification_center")
	lookUp("runtimes ask about sleep and wake", "PowerManagement.control")
	lookUp("file watchers", "FSEvents")
	lookUp("the system's proxy settings, without which uv and other Rust tools panic", "SystemConfiguration.configd")
	if isolation.WeakerNetworkIsolation {
		lookUp("enableWeakerNetworkIsolation: checks certificates, and can fetch URLs past the proxy", "trustd.agent")
	}
	if isolation.AppleEvents {
		const reason = "allowAppleEvents: open and osascript, whose applications run outside the sandbox"
		w.always(reason, "allow appleevent-send lsopen")
		lookUp(reason, "coreservices.appleevents coreservices.launchservicesd CoreServices.coreservicesd coreservices.quarantine-resolver lsd.mapdb")
	}
	for _, name := range isolation.MachLookup {
		kind := "global-name"
		if prefix, ok := strings.CutSuffix(name, "*"); ok {
			kind, name = "global-name-prefix", prefix
		}
		w.allow("allowMachLookup", "mach-lookup", w.bounded(kind, name))
	}
	var closed []filter
	for name := range strings.FieldsSeq(keychainServices) {
		if name = "com.apple." + name; !slices.Contains(isolation.MachLookup, name) {
			closed = append(closed, named("global-name", name))
		}
	}
	w.deny("the Keychain answers whatever the file rules say; only a service's full name in allowMachLookup opens it", "mach-lookup", closed...)
}

func (w *writer) devices() {
	w.section("Devices")
	standard := append(each("literal", "/dev/", strings.Join(rules.Devices, " ")+" stdin stdout stderr dtracehelper autofs_nowait"), named("subpath", "/dev/fd"))
	// The kernel gives the extension to whoever opened the other side.
	terminals := []filter{named("literal", "/dev/ptmx"), combine("require-all", []filter{named("regex", "^/dev/ttys[0-9]+$"), named("extension", "com.apple.sandbox.pty")})}
	var granted []filter
	for _, r := range w.policy.Files.Rules.All() {
		if r.Effect.Grants() && fspath.Within(r.Base, "/dev") {
			granted = append(granted, w.covers(r.Pattern, narrow))
		}
	}
	w.deny("disks, and the user's other terminals, where passwords are typed", "file-read* file-write*", named("regex", "^/dev/").unless(granted...))
	w.allow("the standard devices, the command's descriptors, and two that the loader opens", "file-read* file-write-data file-ioctl", standard...)
	w.always("the command may make terminals", "allow pseudo-tty")
	w.allow("its own terminal and those that it makes; raw mode needs the ioctls", "file-read* file-write* file-ioctl", terminals...)
	w.allow("ttyname looks through /dev", "file-read-metadata", named("subpath", "/dev"))
	w.allow("raw mode on a terminal that the command holds; it cannot open another", "file-ioctl", named("regex", "^/dev/ttys[0-9]+$"))
	w.deny("TIOCSTI types into a terminal; some versions of macOS know it by number alone", "file-ioctl", "(ioctl-command 2147578994)")
}
