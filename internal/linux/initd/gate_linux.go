package initd

import (
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/linux/confine"
	"sbx/internal/linux/gate"
	"sbx/internal/linux/repos"
	"sbx/internal/linux/views"
	"sbx/internal/nofollow"
	"sbx/internal/reserve"
	"sbx/internal/sweep"
	"sbx/profile"
)

// startGate serves the filter's notifications.
func (s *sandbox) startGate() (err error) {
	mark, unmark := gate.NewMarker(s.journals)
	s.sweeper.unmark, s.sweeper.open = unmark, s.openPlaces()
	s.sweeper.journalSize, _ = unix.Seek(s.journal, 0, io.SeekEnd) // it is a file
	s.repos = &repos.Judge{
		Rules: s.rules, Watch: s.Gate.WatchRepos, Mounted: s.Gate.GitConfigs, Runs: s.journals, Mark: mark,
		SafeRemote: func(checkout, path string) bool {
			return !slices.ContainsFunc(append(slices.Clip(s.Gate.Checkouts), checkout), func(from string) bool { return !s.Sweep.SafeRemote(from, path) })
		},
		Touching: func(dir string) { reserve.MarkTouched(s.journal, dir) },
	}
	config := gate.Config{
		Rules: s.rules, Judge: s.repos, Temp: s.Gate.Temp, Pinned: s.Gate.pinned(), Shared: s.journals, SharedPath: s.Gate.Runs,
		OnHost: s.onHost, LayersDir: s.Plan.Layers.Dir.Path,
		Broker: s.Mode.Filter.Brokers(), Sockets: s.Sockets, Repeats: s.Mode.Repeats, Announces: s.Mode.Gated(),
		Report: func(r gate.Refusal) {
			s.launcher.tellRefusal(backend.Refusal{By: backend.ID(r.By), Path: r.Path, Read: r.Read, Why: r.Why})
		},
	}
	if s.Kept {
		config.CommandOf = func(thread int) uint64 { return uint64(s.runner.Owner(thread)) }
		s.repos.CommandOf = config.CommandOf
	}
	if s.Mode.Gated() {
		config.Open = s.openPlaces()
	}
	for _, path := range s.Plan.Layers.Linked {
		linked, err := gate.OpenLinked(path, s.Plan.Layers.Dir.Alias(path))
		if err != nil {
			return err
		}
		config.Linked = append(config.Linked, linked)
	}
	if config.Beneath = s.beneath; s.mounts != nil {
		config.Mounts = s.mounts
	}
	if s.mounts != nil && s.state >= 0 {
		s.holder = views.New(views.Config{
			Rules: s.rules, State: s.state, Store: s.Gate.Held, Watcher: s.watcher, Lose: s.lose, IsClone: s.repos.IsClone,
			Covered:    s.Plan.Covered(),
			SafeRemote: func(checkout, path string) bool { return s.Sweep.SafeRemote(checkout, path) },
			Notify:     func(n profile.Notice) { s.launcher.tell(backend.Report{Notice: &n}) },
		})
		config.Holder = s.holder
	}
	if s.Mode.Bare() {
		config.Bare = s.bareGate()
	}
	s.gate, err = gate.Start(s.listener, config)
	return err
}

// onHost is [gate.Config.OnHost].
func (s *sandbox) onHost(path string) string {
	if path == "" {
		return ""
	} else if top := s.rules.LayerTop(path); top != "" {
		return s.Plan.Layers.Dir.Of(top) + path[len(top):]
	}
	return path
}

// holdBeneath opens the directories that overlays are about to cover, if their sockets may be used.
func (s *sandbox) holdBeneath() {
	if s.Mode.Filter.Sockets != confine.SocketsOpen {
		return
	}
	s.beneath = map[string]int{}
	for _, m := range s.Plan.Mounts {
		if !m.Layer {
			continue
		} else if fd, err := nofollow.OpenPath(unix.AT_FDCWD, m.Path, unix.O_PATH); err == nil { // if it has gone, the mount fails
			s.beneath[m.Path] = fd
		}
	}
}

// showHeld comes before each command, and hideHeld after it.
func (s *sandbox) showHeld() {
	if s.holder != nil {
		s.gate.Change(s.holder.Begin)
	}
}

func (s *sandbox) hideHeld() {
	if s.holder != nil {
		s.holder.End(s.runner.Busy)
	}
}

func (g GateSpec) pinned() map[string]bool {
	paths := map[string]bool{}
	for _, pin := range g.Pinned {
		paths[pin.Path] = true
	}
	return paths
}

// A sweeper is what init needs to disarm the repositories that the gate has noted.
type sweeper struct {
	// mu is held to sweep, and to change the job.
	mu sync.Mutex
	// open are the places that the gate does not see.
	open []string
	// unmark and journalSize are for forgetting all that has been swept.
	unmark      func()
	journalSize int64
	// partial is the latest Update, if some of it has to wait for a sweep.
	partial *Update
}

// sweep disarms the notes that done picks, by their command and age, and sends its notices to a channel.
func (s *sandbox) sweep(to *backend.Channel, done func(by backend.ID, at time.Time) bool) {
	if s.gate == nil {
		return
	}
	s.sweeper.mu.Lock()
	defer s.sweeper.mu.Unlock()
	if s.Mode.Bare() {
		s.gate.Bare.Collect()
	}
	if s.gate.ForgetRefusals(); !s.runner.Busy() {
		s.gate.RemoveLocks()
	}
	swept := s.repos.Settle(func(by uint64, at time.Time) bool { return done(backend.ID(by), at) }, func(held []sweep.Held) {
		run := func() {
			for _, notice := range s.Sweep.RunHeld(held, s.sweeper.open) {
				_ = backend.Send(to, backend.Report{Notice: &notice}) // it has been done, even if nobody hears
			}
		}
		if s.holder != nil && len(held) > 0 {
			s.holder.Aside(run)
		} else {
			run()
		}
	})
	if swept && s.sweeper.partial != nil {
		_ = s.update(*s.sweeper.partial) // if it cannot close something, it kills all that runs
	}
	if swept && s.Kept {
		s.repos.IfSettled(func() {
			// After a crash, another run would sweep what the journal lists, and by then that may be the user's.
			_ = unix.Ftruncate(s.journal, s.sweeper.journalSize) // sweeping twice is the lesser fault
			s.sweeper.unmark()
		})
	}
}

// isAbandoned reports whether a note is no running command's, and so old that the git which made it has finished.
func (s *sandbox) isAbandoned(by backend.ID, at time.Time) bool {
	return time.Since(at) > time.Second && !s.runner.IsRunning(by)
}

// finish ends all that runs, and sweeps up what only init knows of.
func (s *sandbox) finish(to *backend.Channel) {
	s.killAll()
	s.runner.AwaitEmpty()
	s.sweep(to, func(backend.ID, time.Time) bool { return true })
	if s.Mode.Gated() {
		reserve.MarkSwept(s.journal) // a repository that the user makes from now on is not a command's
	}
}

// sweepAlone does the launcher's sweep if the last message to it could not be sent, as it has been killed.
func (s *sandbox) sweepAlone(sendErr error) {
	if sendErr == nil {
		return
	}
	s.Sweep.Instructions(s.rules, s.began)
	if !s.Mode.Gated() {
		s.Sweep.Run()
		reserve.MarkSwept(s.journal)
	}
}
