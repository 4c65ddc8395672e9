package doctor

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"sbx"
	"sbx/bwrap"
	"sbx/internal/layer"
	"sbx/landlock"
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

	chosen, lack := sbx.Backend(policy, os.Environ())
	if chosen == profile.Landlock {
		return r.landlock(policy, lack)
	}
	r.add("back end", OK, string(chosen), "")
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

	if abi := bwrap.LandlockABI(); abi >= 2 {
		r.add("landlock", OK, fmt.Sprintf("ABI %d", abi), "")
	} else {
		r.add("landlock", Limited, "not available: the host's FIFOs stay writable", "use Linux 5.19 or later, with landlock in the lsm= boot option")
	}
	layers := bwrap.Layers(policy, os.Environ())
	defer layers.Close()
	switch {
	case layers.Missing != "":
		r.add("layers", Limited, "some directories have no layer: "+layers.Missing, "")
	case !slices.ContainsFunc(layers.Layers, func(l layer.Layer) bool { return l.Path == "/tmp" }) && !policy.CheckWrite("/tmp").Allowed():
		r.add("layers", Limited, "/tmp stays read-only, since a rule about it or its sockets could not be kept in a layer", "")
	case slices.ContainsFunc(layers.Layers, func(l layer.Layer) bool { return l.Linked }):
		r.add("layers", Limited, "/tmp or /var/tmp can have no overlay as a whole, so the host's entries there are shown one by one", "")
	default:
		r.add("layers", OK, "/tmp and the tools' caches can be written to", "")
	}
	return true
}

// landlock is the rest of host for that back end. lack is why bubblewrap is not used, or nil if the settings say so.
func (r *Result) landlock(policy *profile.Policy, lack error) bool {
	if err := landlock.Check(policy); err != nil {
		r.fail("back end", err)
		return false
	}
	r.add("back end", OK, string(profile.Landlock), "")
	if hinted, ok := errors.AsType[*profile.Error](lack); ok {
		r.add("bubblewrap", Limited, lack.Error(), hinted.Hint)
	}
	r.add("landlock", OK, fmt.Sprintf("ABI %d", bwrap.LandlockABI()), "")
	r.add("layers", Limited, "/tmp takes only plain output, caches start empty, and changes to protected files are refused: those need mounts", "")
	r.add("loopback", Limited, "servers inside use this machine's ports", "")
	return true
}
