package bwrap

import (
	"strings"
	"testing"
)

func TestFixNamesTheCause(t *testing.T) {
	const noNamespace = "bwrap: No permissions to create new namespace, likely because the kernel does not allow non-privileged user namespaces."
	for _, c := range []struct {
		host         Host
		output, want string
	}{
		{Host{WSL: 1}, "bwrap: Creating new namespace failed: Invalid argument", "wsl --set-version"},
		{Host{AppArmor: true}, "bwrap: setting up uid map: Permission denied", "apparmor_parser -r"},
		{Host{AppArmor: true}, "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted", "apparmor_parser -r"},
		{Host{Container: true}, noNamespace, "--security-opt seccomp=unconfined"},
		{Host{Container: true}, "bwrap: Can't mount proc on /newroot/proc: Operation not permitted", "enableWeakerNestedSandbox"},
		{Host{UsernsSysctl: "user.max_user_namespaces=15000"}, noNamespace, "sysctl -w user.max_user_namespaces"},
		{Host{}, "bwrap: Unknown option --perms", "bubblewrap 0.6"},
		// A file's name must not pass for a fault of the host's, which could mean an unconfined run.
		{Host{Container: true}, "bwrap: Can't create file at /project/" + noNamespace, ""},
	} {
		if got := c.host.fix(c.output); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%+v, %q: got %q, want %q", c.host, c.output, got, c.want)
		}
	}
}
