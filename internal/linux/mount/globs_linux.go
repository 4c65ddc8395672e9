package mount

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/rules"
)

// maxScouted bounds the watches that a sandbox takes from the user's editors and servers.
const maxScouted = 2000

// A scout hides the files that appear in writable directories and that only a glob names. It has an inotify
// of its own, since the [Watcher] looks at every path again whenever one of its directories goes.
type scout struct {
	*Watcher
	events *inotify
	globs  []*rules.FileRule
	tops   []string
}

// followGlobs returns at once if no glob hides anything. Otherwise it calls lost when a match cannot be hidden.
func (w *Watcher) followGlobs(set *rules.RuleSet, lost func(error)) {
	s := scout{Watcher: w}
	for _, r := range set.All() {
		if r.Effect.Hides() && len(r.Glob) > 0 {
			s.globs = append(s.globs, r)
		}
	}
	for _, r := range set.All() {
		if r.Effect == rules.GrantWrite && !r.Layer && s.reaches(r.Base) {
			s.tops = append(s.tops, r.Base)
		}
	}
	if len(s.tops) == 0 {
		return
	}
	time.Sleep(refreshEvery) // most commands have ended by then
	s.events = newInotify()
	err := s.search(slices.Clone(s.tops))
	for err == nil && s.events.fd >= 0 {
		await(s.events.fd, time.Hour)
		for _, e := range s.events.next() {
			if err = s.handle(e); err != nil {
				break
			}
		}
	}
	if err != nil {
		lost(err)
	}
}

func (s scout) reaches(dir string) bool {
	return slices.ContainsFunc(s.globs, func(r *rules.FileRule) bool { return r.Reaches(dir) })
}

func (s scout) handle(e event) error {
	if e.dir == "" { // events were lost
		return s.search(slices.Clone(s.tops))
	} else if e.name == "" {
		return nil
	}
	enter, err := s.look(e.dir, e.name, e.isDir)
	if enter {
		return s.search([]string{fspath.Child(e.dir, e.name)})
	}
	return err
}

// search watches the directories and those beneath them, breadth first, and hides the matches in each.
func (s scout) search(dirs []string) error {
	for ; len(dirs) > 0; dirs = dirs[1:] {
		if len(s.events.dirs) >= maxScouted || !s.events.add(dirs[0], dirs[0], unix.IN_CREATE|unix.IN_MOVED_TO|unix.IN_DONT_FOLLOW) {
			continue
		}
		entries, _ := fspath.List(dirs[0]) // it may have gone
		for _, e := range entries {
			if enter, err := s.look(dirs[0], e.Name, e.Kind == fspath.Dir); err != nil {
				return err
			} else if enter {
				dirs = append(dirs, fspath.Child(dirs[0], e.Name))
			}
		}
	}
	return nil
}

// look hides an entry if it must be, and otherwise reports whether it is a directory to search.
func (s scout) look(dir, name string, isDir bool) (enter bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	path := fspath.Child(dir, name)
	if s.Rules.Access(path) == rules.Hidden {
		return false, s.check(path)
	}
	return isDir && name != ".git" && !rules.IsDependencyFolder(name) && s.reaches(path), nil
}
