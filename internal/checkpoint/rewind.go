package checkpoint

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"sbx/internal/inuse"
	"sbx/internal/progress"
	"sbx/profile"
)

// An intent is stored for as long as a rewind is changing the workspace.
// Without it, running an interrupted rewind again would undo it.
type intent struct {
	Target ID `json:"target"`
	// Undo holds the workspace from before the first attempt.
	Undo  ID       `json:"undo"`
	Paths [][]byte `json:"paths"`
	Temp  string   `json:"temp"`
}

// A Plan is a rewind that has changed nothing yet.
type Plan struct {
	*Diff
	// Resumes is the checkpoint from before an interrupted rewind that this one finishes, or 0.
	Resumes ID
	// Open are the uses of the files that it would replace or remove. Their paths start at the workspace.
	Open []inuse.Use

	paths []string
}

// Plan works out a rewind, of paths if there are any. With no ID, one that was interrupted comes first.
func (s *Store) Plan(id ID, paths []string) (*Plan, error) {
	done, err := s.takeTurn()
	if err != nil {
		return nil, err
	}
	defer done()
	p := &Plan{}
	if p.paths, err = s.relative(paths); err != nil {
		return nil, err
	}
	switch intent, err := loadJSON[intent](s, intentFile); {
	case errors.Is(err, ErrDamaged) && id == Newest:
		return nil, &profile.Error{Err: errors.New("a rewind was interrupted, and the note of it is damaged"), Hint: "name the checkpoint: `sbx checkpoint list` shows them"}
	case err == nil && (id == Newest || id == intent.Target):
		if id == Newest && len(paths) == 0 {
			for _, rel := range intent.Paths {
				p.paths = append(p.paths, string(rel))
			}
		}
		id, p.Resumes = intent.Target, intent.Undo
	}
	target, err := s.Get(id)
	if err != nil {
		return nil, err
	}
	if p.Diff, err = s.diff(target, p.paths, s.loadCache(), nil); err != nil {
		return nil, err
	}
	p.spareGuarded()
	if p.Open, err = p.openFiles(); err != nil {
		return nil, err
	}
	if p.Resumes == 0 { // what a first attempt removed is on neither side
		err = p.checkPaths(p.paths)
	}
	return p, err
}

// spareGuarded leaves hidden and protected paths alone while a sandbox runs:
// its mounts stand on the files that are there, and would go with them.
func (d *Diff) spareGuarded() {
	if !d.scan.activity.Running {
		return
	}
	policy := d.scan.policy
	for c := range d.Changes() {
		if c.Problem == nil && !policy.Files.Rules.Write(filepath.Join(policy.Places.Workspace, c.Path)).Allowed() {
			c.Problem, c.children = errors.New("it is hidden or protected in a sandbox that is still running"), nil
		}
	}
}

// IsEmpty reports whether there is nothing that the rewind could do.
func (p *Plan) IsEmpty() bool {
	for c := range p.Changes() {
		if c.Problem == nil {
			return false
		}
	}
	return true
}

// A Consent is what the user has said to a plan.
type Consent struct {
	// Agreed is set if they have agreed to it as it stands, its open files included. No other path may be touched.
	Agreed bool
	// Force lets it replace any file that is open for writing.
	Force bool
}

// Rewind records the present state, restores the plan's checkpoint, and returns
// the checkpoint that undoes that, or 0 if there was nothing to do. The plan
// then lists what was done, and the problems.
func (s *Store) Rewind(p *Plan, consent Consent) (undo ID, err error) {
	if p.IsEmpty() && p.Resumes == 0 {
		p.scan.warnOfGaps()
		return 0, nil
	}
	done, err := s.takeTurn()
	if err != nil {
		return 0, err
	}
	defer done()
	next := intent{Target: p.From.ID, Temp: tempPrefix + rand.Text()}
	for _, rel := range p.paths {
		next.Paths = append(next.Paths, []byte(rel))
	}
	if next.Undo, err = s.recordPresent(p, consent, next); errors.Is(err, errMovedOn) || errors.Is(err, errOpen) {
		return 0, err
	} else if err != nil {
		return 0, explain("nothing was restored, because the present state could not be recorded", err)
	}
	r := restorer{Store: s, temp: next.Temp, drafts: p.drafts}
	if err := r.run(s.policy.Places.Workspace, p.root); err != nil {
		return 0, &profile.Error{
			Err:  fmt.Errorf("the rewind stopped part of the way: %w", err),
			Hint: fmt.Sprintf("nothing was lost: put that right, and `sbx rewind` finishes it; `sbx rewind %d` undoes it", next.Undo),
		}
	}
	return next.Undo, os.Remove(s.path(intentFile))
}

// recordPresent brings the plan up to date, and stores all that it will overwrite, and then the intent.
func (s *Store) recordPresent(p *Plan, consent Consent, next intent) (ID, error) {
	b := &batch{store: s}
	d, err := s.diff(p.From, p.paths, s.loadCache(), b)
	if err == nil && !d.isStored() {
		d, err = s.diff(p.From, p.paths, nil, b) // reading everything mends the store
	}
	if err == nil {
		d.spareGuarded()
		err = consent.covers(d, p)
	}
	if err != nil {
		b.abandon()
		return 0, err
	}
	p.Diff = d
	// The intent goes first. A kill between the two would otherwise leave
	// the present as the newest checkpoint, and the next attempt nothing to do.
	next.Undo = p.Resumes
	if next.Undo == 0 {
		next.Undo, err = s.nextID()
	}
	if err == nil {
		err = saveJSON(s, intentFile, next, durable)
	}
	if err != nil {
		b.abandon()
		return 0, err
	}
	return s.commitUndo(p, b, next.Undo)
}

// commitUndo makes the newest checkpoint one that undoes the whole rewind. An earlier attempt may have recorded undo.
func (s *Store) commitUndo(p *Plan, b *batch, undo ID) (ID, error) {
	first, unrecorded := s.readRecord(undo)
	if unrecorded != nil {
		c, err := p.scan.commit(b, fmt.Sprintf("before the rewind to %d", p.From.ID))
		if err != nil && p.Resumes == 0 {
			os.Remove(s.path(intentFile))
		}
		return c.ID, err
	}
	// The user may have worked since the interruption.
	if _, err := p.scan.commit(b, fmt.Sprintf("part of the way through the rewind to %d", p.From.ID)); err != nil {
		return 0, err
	}
	c, err := s.add(first)
	if err == nil {
		_ = s.account(c, 0) // as in commit
	}
	return c.ID, err
}

// isStored reports whether the store has sound copies of all that undoing the changes would take away.
func (d *Diff) isStored() bool {
	meter := progress.Start(d.scan.messages, "checking the store", 0)
	defer meter.Stop()
	var sound func(c *Change) bool
	sound = func(c *Change) bool {
		meter.Files.Add(1)
		if (c.New.Is(File) || c.New.Is(Dir)) && d.scan.checkObject(c.New.Hash) != nil {
			return false
		}
		for _, child := range c.children {
			if !sound(child) {
				return false
			}
		}
		return true
	}
	return d.root == nil || sound(d.root)
}

// covers checks the changes as they are now against the plan that was shown.
func (c Consent) covers(d *Diff, shown *Plan) error {
	var accepted []inuse.Use
	if c.Agreed {
		if err := d.within(shown.Diff); err != nil {
			return err
		}
		accepted = shown.Open
	}
	if c.Force {
		return nil
	}
	return d.checkWriters(accepted)
}

var errMovedOn = errors.New("changed while you were being asked")

func (d *Diff) within(shown *Diff) error {
	paths := map[string]bool{}
	for c := range shown.Changes() {
		paths[c.Path] = c.Problem == nil
	}
	for c := range d.Changes() {
		if c.Problem == nil && !paths[c.Path] {
			return &profile.Error{Err: fmt.Errorf("nothing was restored, because %s %w", c.Path, errMovedOn), Hint: "run the rewind again"}
		}
	}
	return nil
}
