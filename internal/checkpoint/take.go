package checkpoint

import (
	"fmt"
	"io"
	"os"

	"sbx/internal/progress"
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
	b := &batch{store: s}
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
