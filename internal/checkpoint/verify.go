package checkpoint

import (
	"errors"
	"path"

	"sbx/internal/progress"
)

// A Damage is a checkpoint that cannot be restored in full.
type Damage struct {
	ID ID
	// Path is the first that is affected.
	Path string
}

// Verify reads every object, mends those that the workspace still has a copy
// of, and returns the damage that is left.
func (s *Store) Verify() ([]Damage, error) {
	done, err := s.takeTurn()
	if err != nil {
		return nil, err
	}
	defer done()
	if damage, err := s.verify(); err != nil || len(damage) == 0 {
		return nil, err
	}
	s.distrustCache()
	sc := s.newScan(nil)
	if err := sc.list(); err != nil {
		return nil, err
	}
	b := &batch{store: s}
	if err := errors.Join(sc.read(b), sc.seal(b), b.flush()); err != nil {
		return nil, explain("cannot mend the checkpoints", err)
	}
	return s.verify()
}

func (s *Store) verify() (damage []Damage, err error) {
	list, err := s.List()
	if err != nil {
		return nil, err
	}
	v := verifier{Store: s, seen: map[object]string{}, meter: progress.Start(s.messages, "verifying checkpoints", 0)}
	defer v.meter.Stop()
	for _, c := range list {
		bad, err := v.firstDamaged(c.roots)
		if err != nil {
			return nil, err
		}
		if c.Damaged {
			bad = s.policy.Places.Workspace
		}
		if bad != "" {
			damage = append(damage, Damage{c.ID, bad})
		}
	}
	return damage, nil
}

type object struct {
	kind Kind
	hash Hash
}

type verifier struct {
	*Store
	meter *progress.Meter
	// seen holds the first damaged path from each object: "." for itself, or "".
	seen map[object]string
}

func (v *verifier) firstDamaged(entries []Entry) (string, error) {
	for _, e := range entries {
		bad, seen := v.seen[object{e.Kind, e.Hash}]
		var err error
		switch {
		case seen:
		case e.Kind == File:
			v.meter.Files.Add(1)
			err = v.checkObject(e.Hash)
		case e.Kind == Dir:
			var children []Entry
			if children, err = v.listing(e.Hash); err == nil {
				bad, err = v.firstDamaged(children)
			}
		}
		if errors.Is(err, ErrDamaged) {
			bad = "."
		} else if err != nil {
			return "", err
		}
		v.seen[object{e.Kind, e.Hash}] = bad
		if bad != "" {
			return path.Join(e.Name, bad), nil
		}
	}
	return "", nil
}
