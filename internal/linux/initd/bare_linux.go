package initd

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/fspath"
	"sbx/internal/linux/confine"
	"sbx/internal/linux/gate"
	"sbx/internal/linux/loopback"
	"sbx/internal/linux/mount"
	"sbx/internal/linux/netns"
	"sbx/internal/proc"
	"sbx/internal/rules"
	"sbx/profile"
)

// With no namespaces, init is an ordinary process outside the commands' Landlock domain. It adopts their
// orphans, so all that runs in the sandbox descends from it, and it signals nothing else.

func init() { backend.RoleBareInit.Serve(0, bareMain) }

// A BareSpec is what stands in for the Plan and the Network in a sandbox with no namespaces.
type BareSpec struct {
	// The fields of these names are [gate.Bare]'s.
	Trace                       bool
	Shown, Aliases              map[string]string
	Devices                     []string
	SharedMemory, Output, Files string
	// Closed and Opened are for [mount.GrantPrograms].
	Closed, Opened []string
	// Awaited are hidden too. They would be half of the rules, which take far longer to send.
	Awaited []profile.Awaited
	// Followed are for [gate.Bare.Follow].
	Followed []string
	Hiding   mount.Hiding
	Network  loopback.Config
}

// allRules adds those of the Awaited stores.
func (s *Spec) allRules() []*rules.FileRule {
	all := slices.Clip(s.Rules)
	for _, a := range s.Bare.Awaited {
		made := make([]rules.FileRule, len(a.Stores))
		for i, store := range a.Stores {
			made[i] = rules.FileRule{PathRule: rules.Literal(rules.Builtin("", ""), fspath.Child(a.Dir, store)), Effect: rules.HideStore}
			all = append(all, &made[i])
		}
	}
	return all
}

func bareMain([]string) error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("adopting orphans: %w", err)
	}
	return live(func() {
		proc.WithstandSignals() // such as its terminal's hang-up
		// The launcher is still reading the settings, on which the filters do not depend.
		if s := (&sandbox{Spec: Spec{Mode: confine.BareMode(confine.UsableABI())}}); s.Mode.Gated() {
			confine.BeginAhead(s.Mode, s.extraFilters()...)
		}
	})
}

// protectBare is protectFiles with no mounts.
func (s *sandbox) protectBare() (err error) {
	if s.forker.ruleset, err = confine.NewBareRuleset(s.Mode.LandlockABI, s.Bare.Devices); err == nil {
		// This takes a rule for each of some hundred files, and nothing needs them before the first fork.
		s.forker.granting.Go(func() {
			mount.GrantPrograms(s.forker.ruleset, s.rules, s.Bare.Closed, s.Bare.Opened)
			s.allowSelf()
		})
	}
	return errors.Join(confine.CheckBare(), err)
}

// listen opens the sockets that the launcher is to serve.
func (s *sandbox) listen() (sockets *netns.Sockets, err error) {
	if !s.Mode.Bare() {
		return netns.Listen(s.Network, s.Mode.Capable)
	}
	s.loopback, sockets, err = loopback.New(s.Bare.Network)
	s.network = s.loopback
	return sockets, err
}

// bareGate comes after the forker's thread has been confined, and the network opened.
func (s *sandbox) bareGate() *gate.Bare {
	b, began := s.Bare, time.Now()
	bare := &gate.Bare{
		Trace: b.Trace, Shown: b.Shown, Devices: b.Devices, SharedMemory: b.SharedMemory, Aliases: b.Aliases, Files: b.Files, Network: s.loopback,
		Output: b.Output, NoteOutput: func(path, own string) {
			s.launcher.tell(backend.Report{Notice: &profile.Notice{Text: path + " is kept at " + own + ". It can be opened at both, but ls, cp and test -f find it only there"}})
		},
		Withholds: func(fd int, path string, set *rules.RuleSet) bool {
			return b.Hiding.Withholds(fd, path, began, set)
		},
	}
	bare.Follow(b.Followed)
	s.runner.Turn, s.loopback.IsOwn = bare.FS(), bare.Holds
	_ = s.forker.thread.Do(func() error { bare.Forker = unix.Gettid(); return nil })
	return bare
}

// adoptStreams lets a command open its streams again, and by its name a terminal that init has made for it.
func (s *sandbox) adoptStreams(streams *streams) error {
	if !s.Mode.Bare() {
		return nil
	}
	for _, fd := range streams.fds {
		s.gate.Bare.AddStream(fd)
	}
	if streams.master() < 0 {
		return nil
	}
	return s.gate.Bare.AddTerminal(streams.master())
}

// signalOffspring sends each process in the sandbox the signals. With SIGKILL it goes on until none is left.
func (s *sandbox) signalOffspring(signals ...unix.Signal) {
	const eager = 200 // rounds with no pause, which a process that keeps forking and ending would use
	for round := 0; s.runner.Busy(); round++ {
		for _, pid := range proc.Offspring() {
			for _, sig := range signals {
				_ = unix.Kill(pid, sig) // it may have ended
			}
		}
		if !slices.Contains(signals, unix.SIGKILL) {
			return
		} else if round%eager == eager-1 {
			time.Sleep(50 * time.Millisecond)
		}
	}
}

// tidyBare removes what would have gone with the namespaces, also if the launcher has been killed.
func (s *sandbox) tidyBare() {
	if !s.Mode.Bare() {
		return
	}
	s.gate.Bare.Tidy()
	for _, dir := range []string{s.Bare.SharedMemory, s.Bare.Files} {
		os.RemoveAll(dir)
	}
}
