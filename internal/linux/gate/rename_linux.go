package gate

import (
	"errors"
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/linux/links"

	"golang.org/x/sys/unix"
)

// A move is what a rename does to one name. An exchange makes two.
type move struct {
	from, to Entry
	kind     fspath.Kind
}

func (r *request) rename(from, to name, flags uint) (a answer) {
	defer func() {
		if a == pass { // the kernel will move whatever has the name by then
			r.movedDir.Store(true)
		}
	}()
	// The kernel judges the flags before the paths.
	if flags != 0 && !errors.Is(unix.Renameat2(-1, "x", -1, "x", flags), unix.EBADF) {
		return pass
	}
	source, miss, ok := r.locate(from, pass)
	if !ok {
		return miss
	}
	dest, miss, ok := r.locate(to, pass)
	if !ok {
		if _, err := source.Stat(); errors.Is(err, unix.EACCES) {
			return result(err) // the kernel finds that out first
		}
		return miss
	}
	arrivals := []arrival{{from: source, to: dest}}
	if flags&unix.RENAME_EXCHANGE != 0 {
		arrivals = append(arrivals, arrival{from: dest, to: source})
	}
	rename := func() error {
		err := unix.Renameat2(source.dir, source.name, dest.dir, dest.name, flags)
		if errors.Is(err, unix.EBUSY) && flags == 0 && r.isMounted(dest) {
			if err = links.RemoveMounted(dest.dir, dest.name); err == nil {
				err = unix.Renameat(source.dir, source.name, dest.dir, dest.name)
			}
		}
		return err
	}
	if r.isInOpen(source) && r.isInOpen(dest) {
		r.movedDir.Store(true)
		defer r.relinking()()
		return result(r.arrive(rename, arrivals...))
	} else if r.isOpen(source.path) && r.isOpen(dest.path) {
		return pass
	}
	if r.copiesUp(source) {
		return pass
	} else if a, ok := r.moveMounted(source); ok {
		return a
	}
	if flags == 0 {
		if a, isDraft := r.renameDraft(source, dest); isDraft {
			return a
		}
	}
	if a, held := r.holdRename(source, dest, flags); held {
		return a
	}
	if r.Holder != nil && r.Holder.IsActive() {
		done := r.Holder.Moving(source.path, dest.path)
		defer func() { done(a == result(nil) && flags&unix.RENAME_EXCHANGE == 0) }()
	}
	moves := []move{{from: source, to: dest}}
	if flags&unix.RENAME_EXCHANGE != 0 {
		moves = append(moves, move{from: dest, to: source})
	}
	// Between two mounts the rename fails, so there is nothing to look through.
	crosses := r.Bare != nil && r.topOf(source.path) != r.topOf(dest.path) ||
		r.isOpen(source.path) || r.isOpen(dest.path) || r.Rules.Layered(source.path) != r.Rules.Layered(dest.path)
	differs := !crosses && r.Rules.DiffersBeneath(source.path, dest.path)
	for i := range moves {
		if a, ok := r.checkMove(&moves[i], flags, differs); ok {
			continue
		} else if r.refusal == nil || r.again != 0 || crosses || len(moves) > 1 || moves[0].kind != fspath.Dir || !r.Judge.MovesWhole(source, dest) {
			return a
		} else if r.Holder != nil && !r.Holder.LetsMove(source.path, dest.path) {
			return a
		}
		r.refusal = nil
	}
	if crosses {
		return result(unix.EXDEV)
	}
	call := func() answer { return result(rename()) }
	if slices.ContainsFunc(moves, func(m move) bool { return m.kind != fspath.File }) {
		r.movedDir.Store(true)
		defer r.relinking()()
		call = func() answer { return result(r.arrive(rename, arrivals...)) }
	}
	if len(moves) == 1 {
		a = r.remove(source, func() answer { return r.change(dest, call) })
	} else {
		a = r.change(source, func() answer { return r.change(dest, call) })
	}
	if a.errno == 0 && (moves[0].kind == fspath.Dir || len(moves) > 1) {
		r.Judge.Moved(source.path, dest.path, len(moves) > 1)
	}
	return a
}

// checkMove fills in m.kind. With differs, the verdict depends on what is moved, so that is held still.
func (r *request) checkMove(m *move, flags uint, differs bool) (answer, bool) {
	if err := r.reserve(m.from); err != nil {
		return result(err), false
	}
	st, err := m.from.Stat()
	if differs && err == nil && (KindOf(st) != fspath.File || r.Rules.RulesDiffer(m.from.path, m.to.path)) {
		if err := r.freeze(m.from.id); err != nil {
			return result(err), false
		}
		st, err = m.from.Stat()
	}
	// mv tries this before it moves into a directory, and one report is enough.
	if err == nil && flags == unix.RENAME_NOREPLACE && m.to.Exists() {
		err = unix.EEXIST
	}
	if err != nil {
		// The kernel looks at the two directories first, as this rename of no name does.
		if first := unix.Renameat(m.from.dir, ".", m.to.dir, "."); !errors.Is(first, unix.EBUSY) {
			err = first
		}
		return result(err), false
	}
	switch m.kind = KindOf(st); {
	case m.kind != fspath.File && r.reserve(m.to) != nil:
		return result(unix.EBUSY), false
	case m.kind == fspath.Dir && r.Judge.Pins(m.from):
		return r.refuseHolder(m.from.path), false
	case !r.mayWrite(m.from, fspath.File):
		return r.refuse(m.from.path), false
	case m.kind == fspath.Dir && (r.Pinned[m.from.path] || r.protectedIn(m.from.path) != ""):
		return r.refuseHolder(m.from.path), false
	case !r.mayWrite(m.to, m.kind):
		return r.refuseEntry(m.to, m.kind), false
	case r.Judge.Pins(m.to):
		return r.refuseHolder(m.to.path), false
	case differs && m.kind == fspath.Dir && !fspath.Within(m.to.path, m.from.path): // into itself, the rename fails
		return r.checkContent(*m)
	}
	return pass, true
}

func (r *request) refuseHolder(dir string) answer {
	if held := r.protectedIn(dir); held != "" {
		return r.refuseFor(dir, LeadsToProtected+": "+held)
	}
	return r.refuseFor(dir, LeadsToProtected)
}

// protectedIn returns a path in dir that exists and that a deny names, or "".
func (g *Gate) protectedIn(dir string) string {
	for _, path := range g.Rules.DeniedIn(dir) {
		if (Entry{dir: g.root, name: path}).Exists() {
			return path
		}
	}
	return ""
}
