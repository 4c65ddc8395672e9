package sbx

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"sbx/bwrap"
	"sbx/internal/cgroup"
	"sbx/internal/environ"
	"sbx/internal/fsplan"
	"sbx/internal/reserve"
	"sbx/internal/sweep"
	"sbx/profile"
)

func isUnavailable(err error) bool {
	_, ok := errors.AsType[*bwrap.UnavailableError](err)
	return ok
}

type headStart = *bwrap.HeadStart

func prepare(env profile.Environ) headStart { return bwrap.Prepare(env) }

// launch starts the command under bubblewrap.
func (r *run) launch() error {
	r.noteForeignWorkspace()
	path, err := bwrap.Find(r.policy, r.environ())
	if err != nil {
		return err
	}
	spec := r.spec()
	published, err := r.listen(spec.Network.Forwards)
	defer func() {
		for _, l := range published {
			l.Close()
		}
	}()
	if err != nil {
		return err
	}
	box, err := r.build(path, spec)
	if cannot, ok := errors.AsType[*bwrap.ExecError](err); ok {
		return cannotRun(err, cannot.NotFound)
	} else if err != nil {
		return err
	}
	r.sandbox, r.limits.NoRedirect, r.limits.NoSockets = box, box.NoRedirect, box.NoSockets
	box.Refused, box.Notify = r.refusedFile, r.notify
	r.noteLimits(box)
	if r.terminal != nil {
		if err := r.relay(box.Terminal, box.TerminalProbe); err != nil {
			return err
		}
	}
	r.serve(box, published)
	published = nil
	return nil
}

// build starts the sandbox with the gate if it can, and with placeholders otherwise.
func (r *run) build(path string, spec bwrap.Spec) (*bwrap.Sandbox, error) {
	policy := r.policy
	shown, err := r.disguise(bwrap.FilesDir)
	if err != nil {
		return nil, err
	}
	spec.Args, spec.Env, spec.EnvWithoutRedirect = shown.args(spec.Args), shown.env(spec.Env), shown.env(spec.EnvWithoutRedirect)

	lease, points, err := reserve.Begin(policy, spec.Sweep)
	if err != nil {
		return nil, explainNested(err)
	}
	r.tidy = lease.End
	shared, err := os.Open(filepath.Dir(lease.Journal().Name()))
	if err != nil {
		return nil, err
	}
	defer shared.Close()
	devices, err := bwrap.CheckDevices(r.Devices)
	if err != nil {
		return nil, err
	}
	var groups []*os.File
	if r.bounded() {
		limits, err := cgroup.Limit(r.MaxMemory, r.MaxProcs)
		if err != nil {
			return nil, err
		}
		r.tidy = func() []profile.Notice { return append(limits.Close(), lease.End()...) }
		groups, spec.MaxProcs = limits.Entrances, limits.ProcsByRlimit
	}
	environ.LinkConfig(policy, r.environ())
	hiding := bwrap.NewHiding(policy)
	if hiding.HoldsRepository() {
		const across = "GIT_DISCOVERY_ACROSS_FILESYSTEM"
		spec.Env, spec.EnvWithoutRedirect = profile.Environ(spec.Env).With("1", across), profile.Environ(spec.EnvWithoutRedirect).With("1", across)
	}
	r.limits.NoGate = bwrap.GateObstacle(policy)
	for {
		spec.Gate = r.limits.NoGate == ""
		if !spec.Gate {
			if r.Trace {
				return nil, fmt.Errorf("cannot trace file access here: %s", r.limits.NoGate)
			}
			spec.Sweep = sweep.For(policy)
			if err := lease.Expect(spec.Sweep); err != nil {
				return nil, err
			}
		}
		planner := func(again bool) (bwrap.Plan, error) {
			held, err := hold(lease, points, !spec.Gate, again)
			if err != nil {
				return bwrap.Plan{}, err
			}
			if spec.Gate {
				held = bwrap.Gated(held, policy.Files.Rules)
			}
			plan := bwrap.NewPlan(held, shown.copies, policy.Isolation)
			plan.Files, plan.Devices, plan.Hiding = shown.files, devices, hiding
			return plan, nil
		}
		box, err := bwrap.Start(path, spec, planner, slices.Concat(r.streams.Files[:], []*os.File{lease.Journal(), shared}, groups), r.head)
		noGate, ok := errors.AsType[*bwrap.NoGateError](err)
		if !ok {
			return box, err
		}
		r.limits.NoGate = noGate.Why
	}
}

// hold is [reserve.Lease.Hold] for points whose paths may have changed their kind since the policy
// looked. It looks at them again if recheck is set, and after a failure.
func hold(lease *reserve.Lease, points []fsplan.Point, create, recheck bool) (held []fsplan.Point, err error) {
	const attempts = 10
	for attempt := range attempts {
		now := points
		if recheck || attempt > 0 {
			now = fsplan.Recheck(points)
		}
		if held, err = lease.Hold(now, create); err == nil {
			break
		}
	}
	return held, err
}

// noteForeignWorkspace explains beforehand why root will not be able to write there.
func (r *run) noteForeignWorkspace() {
	var st syscall.Stat_t
	if workspace := r.policy.Places.Workspace; os.Getuid() == 0 && syscall.Stat(workspace, &st) == nil && st.Uid != 0 && st.Mode&0o002 == 0 {
		r.notify(profile.Notice{Text: "root has no privileges inside the sandbox, and does not own " + workspace, Hint: "run sbx as its owner"})
	}
}

// noteLimits tells the user of entries that open nothing on this host.
func (r *run) noteLimits(box *bwrap.Sandbox) {
	if box.NoSockets && len(r.policy.Files.Sockets) > 0 {
		r.notify(profile.Notice{Text: "allowUnixSockets opens nothing here: this kernel cannot tell Unix sockets apart", Hint: "see `sbx doctor`"})
	}
	for _, grant := range r.policy.Files.AbsentGrants {
		// A settings file lists paths for many machines, but a flag is meant for this one.
		if grant.Scope == profile.ScopeFlag && (r.limits.NoGate != "" || !box.Capable) {
			r.notify(profile.Notice{
				Text: fmt.Sprintf("%v: %s does not exist", grant.Rule, grant.Base),
				Hint: `create it first, or end the entry with "/" and sbx will make the directory`,
			})
		}
	}
}

// explainNested replaces a failure to write sbx's own files with its cause, inside another sandbox.
func explainNested(err error) error {
	if fix := bwrap.Inspect().NestedFix(); fix != "" {
		return &bwrap.UnavailableError{Err: &profile.Error{Err: errors.New("the sandbox could not start"), Hint: fix}}
	}
	return err
}
