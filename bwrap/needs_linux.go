package bwrap

import (
	"sbx/internal/backend"
	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/linux/confine"
	"sbx/internal/rules"
	"sbx/profile"
)

// LandlockABI returns the version of Landlock that sbx would use, or 0 if the kernel has none.
func LandlockABI() int { return confine.UsableABI() }

func needsOf(spec backend.Spec) confine.Needs {
	isolation := spec.Policy.Isolation
	return confine.Needs{
		NoGate: gateObstacle(spec.Policy), Trace: spec.Trace, ListsSockets: len(spec.Policy.Files.Sockets) > 0,
		AllSockets: isolation.AllUnixSockets, HostProc: isolation.WeakerNested, UserNamespaces: isolation.NestedUserNamespaces,
	}
}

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
		if fspath.MayFoldCase(p.Path) {
			return "the file system of " + p.Path + " may ignore letter case"
		}
	}
	return ""
}
