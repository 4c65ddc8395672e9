package remote

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/backend"
	"sbx/internal/cleanup"
	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/held"
	"sbx/internal/linux/initd"
	"sbx/internal/reserve"
	"sbx/internal/sweep"
	"sbx/profile"
)

// A Lease is the host made ready for one sandbox.
type Lease struct {
	*reserve.Lease
	// Files are the descriptors that go with init's spec.
	Files []int
	kept  bool
}

// Begin puts the tidying of the host on undo.
func Begin(spec backend.Spec, undo *cleanup.Stack) (l *Lease, err error) {
	l = &Lease{kept: spec.Kept}
	job := sweep.BehindGate(spec.Policy)
	if spec.Kept {
		job.NewRepos = nil // after a crash, hours from now, one there may be the user's
	}
	if l.Lease, err = reserve.Begin(spec.Policy, job); err != nil {
		return nil, err
	}
	undo.Do(func() { spec.Notify(l.End()...) })
	runs := spec.Policy.Places.Runs()
	journals, err := os.Open(runs)
	if fspath.IsAbsent(err) && os.MkdirAll(runs, 0o700) == nil { // the run's own journal is under $XDG_STATE_HOME
		journals, err = os.Open(runs)
	}
	if err != nil {
		return nil, err
	}
	undo.Close(journals)
	l.Files = []int{int(l.Journal().Fd()), int(journals.Fd())}
	return l, nil
}

// HoldPoints is [reserve.Lease.Hold] for points whose paths may have changed their kind since the policy
// looked. It looks at them again if recheck is set, and after a failure.
func (l *Lease) HoldPoints(points []fsplan.Point, create, recheck bool) (held []fsplan.Point, err error) {
	if l.kept && !create {
		return fsplan.Recheck(points), nil // a share in another run's placeholder would keep that in the user's way for hours
	}
	const attempts = 10
	for attempt := range attempts {
		now := points
		if recheck || attempt > 0 {
			now = fsplan.Recheck(points)
		}
		if held, err = l.Hold(now, create); err == nil {
			break
		}
	}
	return held, err
}

// GateSpec returns all of it but the pins.
func GateSpec(policy *profile.Policy) initd.GateSpec {
	files := &policy.Files
	spec := initd.GateSpec{Checkouts: append(slices.Clip(files.Checkouts), policy.Places.Workspace), GitConfigs: files.GitConfigs}
	spec.Runs = fspath.RealPath(policy.Places.Runs())
	if !files.Disabled {
		spec.Temp, spec.WatchRepos = policy.Places.Temp, true
		spec.State, spec.Held = policy.Places.Common, held.Within(policy.Places)
	}
	return spec
}

// Leads returns the loopback addresses for [backend.Layout.Bridges] and for [backend.Layout.Forwards].
func Leads(spec backend.Spec) (bridges, forwards []netip.AddrPort) {
	// The user's own proxy keeps its port inside.
	for _, port := range slices.Compact([]uint16{spec.Policy.Network.HTTPProxyPort, spec.Policy.Network.SOCKSProxyPort}) {
		if port != 0 && port != backend.ProxyPort {
			bridges = append(bridges, backend.Loopback(port))
		}
	}
	for _, addr := range spec.Network.Forwards {
		if !slices.Contains(bridges, addr) {
			forwards = append(forwards, addr)
		}
	}
	return bridges, forwards
}

// AgentPath is [backend.Layout.Agent].
const AgentPath = "/dev/.sbx-agent"

// ServeAgent gives the spec's function of that name a socket at path, and puts its closing on undo.
func ServeAgent(spec backend.Spec, path string, undo *cleanup.Stack) error {
	held, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer held.Close()
	// By way of the descriptor, since the directory's path may be too long for a socket.
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", held.Fd(), filepath.Base(path))})
	if err != nil {
		return err
	}
	l.SetUnlinkOnClose(false) // the descriptor's number will mean something else by then
	undo.Close(l)
	spec.ServeAgent(l)
	return nil
}
