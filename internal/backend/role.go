package backend

import (
	"os"

	"sbx/internal/report"
)

// A Role is a job for which sbx starts its own program again, with the Role as
// the first argument. That program may be any that imports package sbx, so a
// role is served while packages are initialised, and main never runs.
type Role string

// The roles.
const (
	// RoleInit is PID 1 of a Linux sandbox.
	RoleInit Role = "--sbx-init"
	// RoleBareInit looks after one that has no namespaces.
	RoleBareInit Role = "--sbx-bare-init"
	// RoleLayers holds the overlay mounts that a workspace's Linux sandboxes share.
	RoleLayers Role = "--sbx-layers"
	// RoleSearch watches the directories of one large search, and repeats it for one-shot runs on Linux.
	RoleSearch Role = "--sbx-search"
	// RolePrune deletes the private files that have expired, so that no run waits for that.
	RolePrune Role = "--sbx-prune"
	// RoleSupervise stays outside a Seatbelt sandbox, and ends it.
	RoleSupervise Role = "--sbx-supervise"
	// RoleFork starts the leader of each command, inside a Seatbelt sandbox.
	RoleFork Role = "--sbx-fork"
	// RoleLead is the parent of a command, in a kept sandbox, that needs a session or traits of its own. With Seatbelt each has one.
	RoleLead Role = "--sbx-lead"
	// RoleKeep holds a kept sandbox for the commands of other processes, and RoleDetach starts it as nobody's child.
	RoleKeep   Role = "--sbx-keep"
	RoleDetach Role = "--sbx-detach"
	// RoleConnect is ssh's ProxyCommand, where nothing redirects its connections.
	RoleConnect Role = "--sbx-connect"
	// These try the boundary from inside, for "sbx doctor" and "sbx test".
	RoleDoctor         Role = "--sbx-probe"
	RoleDoctorSeatbelt Role = "--sbx-probe-seatbelt"
	RoleExpect         Role = "--sbx-expect"
)

// Serve runs main and exits, if this process was started in the role with that
// many more arguments. Call it from an init function.
func (r Role) Serve(arguments int, main func(args []string) error) {
	if len(os.Args) != 2+arguments || os.Args[1] != string(r) {
		return
	}
	if err := main(os.Args[2:]); err != nil {
		report.Line(os.Stderr, err.Error(), "")
		os.Exit(1)
	}
	os.Exit(0)
}
