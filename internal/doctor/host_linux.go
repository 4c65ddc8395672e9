package doctor

import (
	"fmt"
	"os"
	"os/exec"
	"strings"

	"sbx/bwrap"
	"sbx/profile"
)

// host reports whether there is any point in trying a sandbox.
func (r *Result) host(policy *profile.Policy) bool {
	host := bwrap.Inspect()
	detail := "Linux " + host.Kernel
	if host.WSL != 0 {
		detail += fmt.Sprintf(", WSL%d", host.WSL)
	}
	if host.Container {
		detail += ", in a container"
	}
	if host.AppArmor {
		detail += ", with AppArmor's restriction of user namespaces"
	}
	r.add("host", OK, detail, "")

	path, err := bwrap.Find(policy, os.Environ())
	var version []byte
	if err == nil {
		version, err = exec.Command(path, "--version").Output()
	}
	if err != nil {
		r.fail("bubblewrap", err)
		return false
	}
	r.add("bubblewrap", OK, strings.TrimSpace(string(version))+" at "+path, "")

	switch abi := bwrap.LandlockABI(); {
	case abi >= bwrap.UnixSocketABI:
		r.add("landlock", OK, fmt.Sprintf("ABI %d: Unix sockets are judged by path", abi), "")
	default:
		r.add("landlock", Limited, fmt.Sprintf("ABI %d: the command can use no Unix socket that has a path", abi),
			fmt.Sprintf("use a kernel with Landlock ABI %d", bwrap.UnixSocketABI))
	}
	return true
}
