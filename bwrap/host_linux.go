package bwrap

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/fspath"
	"sbx/internal/linux/mount"
	"sbx/internal/rules"
	"sbx/profile"
)

// Find returns the bubblewrap to use. It runs outside the sandbox, so it is
// never taken from a place where a sandboxed command could have put it.
func Find(policy *profile.Policy, env profile.Environ) (string, error) {
	if refusesUnshare() {
		const as = "bwrap: No permissions to create a new namespace"
		return "", &backend.UnavailableError{Err: &profile.Error{Err: errors.New("a seccomp filter forbids namespaces here"), Hint: Inspect().fix(as)}}
	}
	found := onPath(env.Get("PATH"))
	if path := policy.Isolation.BwrapPath; path != "" {
		found = slices.DeleteFunc([]string{path}, func(path string) bool { return !isProgram(path) })
	}
	for _, path := range found {
		if isSystem(path) || !policy.Plantable(path) {
			return path, nil
		}
	}
	err := errors.New("bubblewrap (bwrap) is not installed, or not on PATH")
	if len(found) > 0 {
		err = fmt.Errorf("not using %s: a sandboxed command could have put it there", found[0])
	} else if path := policy.Isolation.BwrapPath; path != "" {
		err = fmt.Errorf("bwrapPath %s is not an executable file", path)
	}
	return "", &backend.UnavailableError{Err: &profile.Error{Err: err, Hint: installHint()}}
}

// MayStart is false if it is plain, at no cost, that no bubblewrap on env's PATH could.
func MayStart(env profile.Environ) bool { return !refusesUnshare() && len(onPath(env.Get("PATH"))) > 0 }

// refusesUnshare reports whether a seccomp filter, such as a container's, refuses even a call that asks for nothing.
func refusesUnshare() bool { return unix.Unshare(0) != nil }

// onPath returns every bubblewrap in a $PATH list.
func onPath(list string) (found []string) {
	for _, dir := range filepath.SplitList(cmp.Or(list, "/usr/bin:/bin")) {
		if file := filepath.Join(dir, "bwrap"); isProgram(file) {
			found = append(found, file)
		}
	}
	return found
}

func isProgram(file string) bool { return filepath.IsAbs(file) && unix.Access(file, unix.X_OK) == nil }

// isSystem reports whether file is the distribution's, which stays good even if a policy opens its directory.
func isSystem(file string) bool {
	return slices.Contains([]string{"/usr/bin", "/bin", "/usr/local/bin"}, filepath.Dir(file))
}

func installHint() string {
	for _, manager := range [][2]string{
		{"apt-get", "apt-get install"}, {"dnf", "dnf install"}, {"pacman", "pacman -S"}, {"zypper", "zypper install"}, {"apk", "apk add"},
	} {
		if fspath.Exists("/usr/bin/"+manager[0]) || fspath.Exists("/sbin/"+manager[0]) {
			return "install it with: sudo " + manager[1] + " bubblewrap"
		}
	}
	return `install your distribution's "bubblewrap" package`
}

func sysctl(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + name) // "" if this kernel has no such setting
	return strings.TrimSpace(string(value))
}

// A Host is what sbx can tell about the machine without starting a sandbox.
type Host struct {
	Kernel string
	// WSL is the version of the Windows Subsystem for Linux, or 0.
	WSL       int
	Container bool
	// InsideSbx is set in a sandbox of sbx's own.
	InsideSbx bool
	// AppArmor is set if Ubuntu's restriction of user namespaces applies.
	AppArmor bool
	// UsernsSysctl is the assignment that would allow user namespaces, if a setting forbids them.
	UsernsSysctl string
}

// Inspect looks at the machine.
func Inspect() Host {
	h := Host{
		Kernel:    sysctl("kernel/osrelease"),
		Container: fspath.Exists("/.dockerenv") || fspath.Exists("/run/.containerenv") || os.Getenv("KUBERNETES_SERVICE_HOST") != "",
		InsideSbx: mount.IsInside(),
		AppArmor:  os.Getuid() != 0 && sysctl("kernel/apparmor_restrict_unprivileged_userns") == "1",
	}
	if strings.HasSuffix(h.Kernel, "-Microsoft") {
		h.WSL = 1
	} else if strings.Contains(h.Kernel, "microsoft") {
		h.WSL = 2
	}
	if sysctl("user/max_user_namespaces") == "0" {
		h.UsernsSysctl = "user.max_user_namespaces=15000"
	} else if sysctl("kernel/unprivileged_userns_clone") == "0" {
		h.UsernsSysctl = "kernel.unprivileged_userns_clone=1"
	}
	return h
}

// nestedFix says what to do inside another of sbx's sandboxes. Elsewhere it is "".
func (h Host) nestedFix() string {
	if !h.InsideSbx {
		return ""
	}
	return "this is already an sbx sandbox, and one cannot start inside another: run the command directly"
}

// An earlyExit is bubblewrap ending before init was ready.
type earlyExit struct{ output string }

func (e *earlyExit) Error() string {
	return "the sandbox could not start: " + cmp.Or(e.output, "bubblewrap ended with no message")
}

func (e *earlyExit) raced() bool {
	return strings.Contains(e.output, "No such file or directory") && !strings.Contains(e.output, "execvp") ||
		strings.Contains(e.output, "in mount table")
}

// blames returns the hidden or read-only path that bubblewrap's message names, or "".
func (e *earlyExit) blames(plan mount.Plan) (path string) {
	for _, m := range plan.Mounts {
		if m.Access != rules.Writable && len(m.Path) > len(path) && strings.Contains(e.output, m.Path) {
			path = m.Path
		}
	}
	return path
}

func (e *earlyExit) explain() error {
	if fix := Inspect().fix(e.output); fix != "" {
		return &backend.UnavailableError{Err: &profile.Error{Err: e, Hint: fix}}
	}
	// Not "unavailable": a command could cause this, and must not win an unconfined run by it.
	return &profile.Error{Err: e, Hint: "run `sbx doctor` to see what this host supports"}
}

// fix returns the narrowest fix for what bubblewrap printed, or "" if the host is not the cause.
func (h Host) fix(output string) string {
	said := func(starts ...string) bool {
		return slices.ContainsFunc(starts, func(s string) bool { return strings.HasPrefix(strings.ToLower(output), "bwrap: "+s) })
	}
	noNamespace := said("no permissions to creat", "creating new namespace failed", "setting up uid map", "loopback: failed", "failed to make / slave")
	switch {
	case h.InsideSbx:
		return h.nestedFix()
	case h.WSL == 1:
		return "WSL1 has no namespaces: convert the distribution with `wsl --set-version <name> 2`"
	case said("unknown option"):
		return "sbx needs bubblewrap 0.6 or later"
	case said("can't mount proc"):
		return `this container masks parts of /proc: start it with --security-opt systempaths=unconfined, or set "enableWeakerNestedSandbox": true`
	case !noNamespace:
		return ""
	case h.UsernsSysctl != "":
		return "user namespaces are turned off: run `sudo sysctl -w " + h.UsernsSysctl + "`"
	case h.Container:
		return "this container forbids user namespaces: start it with --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
	case h.AppArmor:
		return "AppArmor restricts user namespaces: run `sudo apt-get install apparmor-profiles && " +
			"sudo install -m 644 /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && " +
			"sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`"
	}
	return "something forbids user namespaces here, such as a container's seccomp profile or a chroot: allow them for bubblewrap"
}
