package held

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/text"
	"sbx/profile"
)

// each has every copy follow its root, and then calls use, if that is not nil. Afterwards, unless
// a sandbox has them mounted, it removes the placeholders, and the copies of which use says that they hold nothing.
func (s Store) each(policy *profile.Policy, use func(*Root, Comparison) (holds bool, err error)) (notices []profile.Notice, err error) {
	if s.IsEmpty() {
		return nil, nil
	}
	unlock, err := s.Lock()
	if err != nil {
		return nil, err
	}
	defer unlock()
	roots, err := s.Roots()
	isUsed := s.isUsed()
	var compared []string
	defer func() { refreshIndexes(compared) }()
	for _, r := range roots {
		holds := true
		c, rootErr := r.Follow(policy.Files.Rules)
		if notices = append(notices, c.Notices...); errors.Is(rootErr, errGone) {
			continue
		} else if rootErr == nil && use != nil {
			holds, rootErr = use(r, c)
		}
		switch {
		case r.Removed && (isUsed || use == nil):
			r.removePlaceholder() // and with it the mounts of a copy that stands for nothing
		case isUsed && use != nil && !r.Dir && !s.linksAreUsed():
			r.removePlaceholder()
		case isUsed || use == nil:
		case holds || rootErr != nil || !r.Shows(policy.Files.Rules):
			r.removePlaceholder()
		default:
			rootErr = r.Forget()
		}
		if use != nil && rootErr == nil && !isInGitDir(r.Path) {
			for rel := range c.copy {
				compared = append(compared, filepath.Join(r.Path, rel))
			}
		}
		if rootErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", r.Path, rootErr))
		}
	}
	return notices, err
}

func withFailure(notices []profile.Notice, err error) []profile.Notice {
	if err == nil {
		return notices
	}
	n := profile.Notice{Text: "could not look at a held change: " + strings.ReplaceAll(err.Error(), "\n", "; "), Hint: "`sbx allow changes --discard` drops all that is held"}
	if hinted, ok := errors.AsType[*profile.Error](err); ok {
		n.Hint = hinted.Hint
	}
	return append(notices, n)
}

// Refresh brings the user's edits into the copies, before a command starts.
func Refresh(policy *profile.Policy) []profile.Notice {
	store := Of(policy.Places)
	if store.IsEmpty() {
		return nil
	} else if store.hasSkipped() {
		j := newJudge(policy)
		defer j.close()
		j.finishSkipped(nil)
	}
	notices, _ := store.each(policy, nil) // Settle says what is wrong
	return notices
}

// Settle applies what needs nobody's yes, once a command has ended, and says what is held.
func Settle(policy *profile.Policy) []profile.Notice {
	store := Of(policy.Places)
	if store.IsEmpty() {
		return nil
	}
	j := newJudge(policy)
	defer j.close()
	var waiting []Change
	isNews := false
	notices, err := store.each(policy, func(r *Root, c Comparison) (bool, error) {
		told, changes := map[string]Version{}, c.changes(r)
		dirty := false
		for _, change := range changes {
			rel, judged := r.rel(change.Path), change.Old.Version()+">"+change.New.Version()
			if r.Told[rel] != judged {
				dirty = true
				if j.settle(r, &change) {
					continue
				}
				isNews = true
			}
			told[rel] = change.Old.Version() + ">" + change.New.Version()
			waiting = append(waiting, change)
		}
		if dirty || !maps.Equal(told, r.Told) {
			r.Told = told
			return len(told) > 0, r.Save()
		}
		return len(told) > 0, nil
	})
	for _, c := range waitingHidden(policy) {
		waiting, isNews = append(waiting, c), store.markHeld(c.Path) || isNews
	}
	if misleads := j.misleadsGit(waiting); isNews || misleads {
		notices = append(notices, j.heldNotice(waiting, misleads))
	}
	return withFailure(notices, err)
}

// settle applies a change if it may, and reports whether it has. It may apply a part, which becomes c.Old.
func (j *judge) settle(r *Root, c *Change) bool {
	if !r.isConfig() {
		return j.passes(*c) && r.apply(*c) == nil
	}
	part, whole := harmlessPart(*c, func(remote string) bool { return j.safeRemote(c.Path, remote) })
	if j.Files.Rules.HeldRoot(c.Path) == "" || part.Version() == c.Old.Version() || r.apply(Change{c.Path, c.Old, part}) != nil {
		return false
	}
	c.Old = part
	return whole
}

// misleadsGit reports whether the index has something else than the real file at one of the paths.
func (j *judge) misleadsGit(changes []Change) (misleads bool) {
	if j.history == nil || len(changes) == 0 {
		return false
	}
	real, staged := map[string]git.Item{}, map[string]git.Item{}
	for _, c := range changes {
		if rel := checkoutOf(c.Path); rel != "" && filepath.Join(j.repo.Root, rel) == c.Path {
			real[rel], staged[rel] = j.item(c.Old), git.Item{}
		}
	}
	wanted := func(path []byte) bool { _, ok := real[string(path)]; return ok }
	if len(real) == 0 || git.Staged(j.repo.GitDir, git.HashSize(j.repo.GitDir), wanted, func(path string, item git.Item, _ bool) { staged[path] = item }) != nil {
		return false
	}
	return !maps.Equal(real, staged)
}

func (j *judge) heldNotice(changes []Change, misleadsGit bool) profile.Notice {
	var paths []string
	for _, c := range changes {
		paths = append(paths, c.Path)
	}
	line := "held for your yes: " + List(j.Places, paths, 3)
	if misleadsGit {
		line += " (until then, git outside sees local changes there)"
	}
	return profile.Notice{Text: line + "; `sbx allow changes` shows and applies what is held"}
}

// Shown spells a path for the user.
func Shown(places profile.Places, path string) string {
	if path != places.Workspace && fspath.Within(path, places.Workspace) {
		return path[len(places.Workspace)+1:]
	}
	return places.Tilde(path)
}

// List names the first few paths.
func List(places profile.Places, paths []string, most int) string {
	var names []string
	for _, path := range slices.Sorted(slices.Values(paths))[:min(len(paths), most)] {
		names = append(names, text.Quote(Shown(places, path)))
	}
	if len(paths) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(paths)-most)
	}
	return strings.Join(names, ", ")
}

// Waiting returns the held changes.
func Waiting(policy *profile.Policy) (all []Change, notices []profile.Notice, err error) {
	notices, err = Of(policy.Places).each(policy, func(r *Root, c Comparison) (bool, error) {
		changes := c.changes(r)
		all = append(all, changes...)
		return len(changes) > 0, nil
	})
	return append(all, waitingHidden(policy)...), notices, err
}

// Approve applies changes that [Waiting] returned and a person has seen, whatever the copies hold by now.
func Approve(policy *profile.Policy, approved []Change) error {
	approved, err := Of(policy.Places).decideHidden(approved, false)
	if err != nil {
		return err
	}
	done := map[string]bool{}
	_, err = Of(policy.Places).each(policy, func(r *Root, c Comparison) (holds bool, err error) {
		for _, change := range approved {
			if !fspath.Within(change.Path, r.Path) || slices.ContainsFunc(r.Through, func(name string) bool { return fspath.Within(r.rel(change.Path), name) }) {
				continue
			}
			if done[change.Path] = true; policy.Files.Rules.HeldRoot(change.Path) == "" && !policy.CheckWrite(change.Path).Allowed() {
				err = errors.Join(err, fmt.Errorf("%s is closed by %v", change.Path, policy.CheckWrite(change.Path).Rule))
			} else if applyErr := r.apply(change); applyErr != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", change.Path, applyErr))
			} else {
				c.real[r.rel(change.Path)] = change.New
			}
		}
		return len(c.changes(r)) > 0, errors.Join(err, r.Save())
	})
	for _, change := range approved {
		if !done[change.Path] && err == nil {
			return fmt.Errorf("%s is no longer held", change.Path)
		}
	}
	return err
}

// Discard drops all that is held, so that commands see the real files again.
func Discard(policy *profile.Policy) error {
	store := Of(policy.Places)
	if _, err := store.decideHidden(waitingHidden(policy), true); err != nil {
		return err
	}
	_, err := store.each(policy, func(r *Root, c Comparison) (_ bool, err error) {
		for _, rel := range removalsFirst(c.real, c.copy) {
			if c.real[rel].Version() != c.copy[rel].Version() {
				err = errors.Join(err, r.put(rel, c.real[rel]))
			}
		}
		return false, errors.Join(err, r.Save())
	})
	if err == nil || errors.Is(err, ErrBusy) {
		return err
	}
	// What cannot be read can still be removed.
	unlock, lockErr := store.Lock()
	if lockErr != nil {
		return lockErr
	}
	defer unlock()
	if store.isUsed() {
		return &profile.Error{Err: err, Hint: "stop the workspace's sandboxes, and try again"}
	}
	return removeAll(store.path("roots"))
}

// refreshIndexes tells git of the real files that have taken the place of copies, whose inodes it has noted.
func refreshIndexes(paths []string) {
	byCheckout := map[string]map[string]git.Seen{}
	for _, path := range paths {
		f, _ := ReadReal(path) // git can do without
		if rel := checkoutOf(path); rel != "" && (f.Kind == Plain || f.Kind == Program) {
			top := path[:len(path)-len(rel)-1]
			if byCheckout[top] == nil {
				byCheckout[top] = map[string]git.Seen{}
			}
			byCheckout[top][rel] = git.Seen{Data: f.Data, Stat: f.stat}
		}
	}
	for top, files := range byCheckout {
		// Find makes sure that the git directory is this checkout's, and not one that a command has pointed at.
		if repo, _ := git.Find(top); repo.GitDir != "" {
			_ = git.Refresh(repo.GitDir, files) // a git that has the lock writes the index itself
		}
	}
}
