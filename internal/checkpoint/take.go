package checkpoint

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"sbx/internal/fspath"
	"sbx/internal/progress"
	"sbx/internal/text"
	"sbx/profile"
)

// Record makes a checkpoint of the policy's workspace, and prunes the store if
// that is due. messages is as for [Open].
func Record(policy *profile.Policy, label string, messages io.Writer) (Checkpoint, error) {
	s, err := Open(policy, messages)
	if err != nil {
		return Checkpoint{}, err
	}
	defer s.Close()
	c, err := s.record(label, budget{})
	if err != nil {
		return c, explain("cannot record a checkpoint", err)
	}
	if err := s.pruneIfDue(); err != nil {
		s.warn("", "warning: could not prune the checkpoints: %v", err)
	}
	return c, nil
}

func (s *Store) record(label string, limit budget) (Checkpoint, error) {
	done, err := s.takeTurn()
	if err != nil {
		return Checkpoint{}, err
	}
	defer done()
	sc := s.newScan(s.loadCache())
	if sc.budget = limit; sc.isLate() { // it has waited for its turn
		return Checkpoint{}, errLate
	}
	if err := sc.list(); err != nil {
		return Checkpoint{}, err
	}
	if most := s.policy.Checkpoints.MaxSize(); sc.room > most && limit != (budget{}) {
		sc.fitInto(most)
	} else if sc.room > most {
		return Checkpoint{}, &profile.Error{
			Err:  fmt.Errorf("the workspace holds %s, and the limit is %s", progress.Size(sc.room), progress.Size(most)),
			Hint: "raise sandbox.checkpoints.maxSizeMB in your settings, or name rebuildable folders in sandbox.checkpoints.leaveOut",
		}
	}
	b := &batch{store: s, isFirst: !fspath.Exists(s.path(objectsDir)) || fspath.IsEmptyDir(s.path(objectsDir))}
	if err := sc.capture(b); err != nil {
		b.abandon()
		return Checkpoint{}, err
	}
	c, err := sc.commit(b, label)
	if err != nil {
		return c, err
	}
	// From here on, a rewind with no ID means this checkpoint.
	if intent, err := loadJSON[intent](s, intentFile); err == nil {
		s.warn(fmt.Sprintf("`sbx rewind %d` finishes it, and `sbx rewind %d` undoes it", intent.Target, intent.Undo),
			"warning: the rewind to checkpoint %d was interrupted", intent.Target)
		os.Remove(s.path(intentFile))
	}
	return c, nil
}

// commit makes a checkpoint of a scan that has been read into b.
func (sc *scan) commit(b *batch, label string) (c Checkpoint, err error) {
	meter := progress.Start(sc.messages, "writing the checkpoint to disk", 0)
	if err = b.flush(); err == nil {
		c, err = sc.add(Checkpoint{
			Label: label, Files: sc.files, Bytes: sc.bytes, NotCovered: sc.notCovered(), Changing: some(sc.restless),
			roots: sc.roots, format: format, busyRepos: sc.busyRepos, partialRepos: sc.partialRepos,
		})
	}
	meter.Stop()
	if err != nil {
		b.abandon()
		return c, err
	}
	sc.warnOfGaps()
	// The checkpoint stands without these two.
	if sc.stale {
		_ = sc.saveCache(c.ID, sc.roots)
	}
	_ = sc.account(c, b.size)
	return c, nil
}

// maxPasses is how often a workspace that keeps changing is listed.
const maxPasses = 3

// capture reads a scan that has been listed into b, as a state that the workspace really had.
//
// A pass that meets nothing changed since it began has seen the workspace as it was at
// that moment. Otherwise another follows, which reads only what has changed. If the
// workspace never holds still, each repository is made whole, and the rest is named.
func (sc *scan) capture(b *batch) error {
	var previous []Entry
	for pass := 1; ; pass++ {
		if err := sc.read(b); err != nil {
			return err
		}
		// Timestamps are coarse, so what was written just before the pass looks changed as well.
		sc.changing = slices.DeleteFunc(sc.changing, func(path string) bool { return alike(lookup(previous, path), lookup(sc.roots, path)) })
		if len(sc.changing) == 0 || pass == maxPasses || !sc.hasTimeForPass() {
			break
		}
		previous = sc.roots
		if err := sc.list(); err != nil {
			return err
		}
	}
	changing := sc.changing
	if err := sc.settleRepositories(b, changing); err != nil {
		return err
	}
	for _, path := range changing {
		if !withinAny(path, sc.busyRepos) {
			sc.restless = append(sc.restless, sc.shorten(path)) // a log, say: the last reading is the best there is
		}
	}
	return sc.seal(b)
}

// hasTimeForPass reports whether another pass would end well before the deadline.
func (sc *scan) hasTimeForPass() bool {
	return sc.deadline.IsZero() || time.Until(sc.deadline) > 2*sc.listingTook+sc.allowed/4
}

// alike reports whether two passes found the same at a path. Of a directory, only the names count.
func alike(a, b *Entry) bool {
	return a != nil && b != nil && a.equals(b) &&
		slices.EqualFunc(a.children, b.children, func(a, b Entry) bool { return a.Name == b.Name && a.Kind == b.Kind && a.Target == b.Target })
}

// promptTime is how long the workspace is read for a prompt. The prompt waits at most twice as long.
const promptTime = 8 * time.Second

// AtPrompt records the workspace before an agent acts on a prompt. It never
// fails the prompt: it returns a note for the person and the model that says
// what a rewind could not bring back, or "" if the checkpoint is whole.
//
// What does not fit the time or the size limit is not recorded at all: read
// once the agent is at work, it would not be the state at the prompt. The next
// prompt goes on from there. The process should end soon after this returns.
func AtPrompt(policy *profile.Policy, prompt string) (note string) {
	return text.Escape(atPrompt(policy, prompt, promptTime))
}

func atPrompt(policy *profile.Policy, prompt string, allowed time.Duration) string {
	type outcome struct {
		Checkpoint
		err error
	}
	// Locks and disks can take any time, so the work runs apart. It reads nothing past its deadline.
	recorded, ended := make(chan outcome, 1), make(chan struct{})
	limit := budget{allowed: allowed, deadline: time.Now().Add(allowed)}
	go func() {
		defer close(ended)
		s, err := Open(policy, nil)
		if err != nil {
			recorded <- outcome{err: err}
			return
		}
		defer s.Close()
		c, err := s.record(prompt, limit)
		if recorded <- (outcome{c, err}); err == nil {
			_ = s.pruneIfDue() // a later checkpoint tries again
		}
	}()
	select {
	case <-ended:
	case <-time.After(2 * allowed):
	}
	o := outcome{err: errLate}
	select {
	case o = <-recorded:
	default:
	}
	switch {
	case errors.Is(o.err, ErrTooBroad): // such a workspace is also read-only
		return ""
	case o.err != nil:
		return fmt.Sprintf("sbx: this prompt has no checkpoint, so `sbx rewind` cannot come back to it: %v. To try again, run `sbx checkpoint` in a terminal.", o.err)
	case o.NotCovered != "":
		return fmt.Sprintf("sbx: checkpoint %d does not cover %s, for lack of time or room, so `sbx rewind` cannot undo changes there. "+
			"`sbx checkpoint`, in a terminal, records the rest or says why not.", o.ID, o.NotCovered)
	}
	return ""
}
