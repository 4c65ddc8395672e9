package checkpoint

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/git"
)

// A sharing is what, in a git directory of the workspace, belongs to linked
// worktrees that the rewind does not cover. Its paths start at that directory.
type sharing struct {
	// inUse is set if there are any now.
	inUse bool
	// worktrees are their names, and refs are the refs that they work on.
	worktrees, refs map[string]bool
	// targets replace what was recorded of the files that all checkouts share.
	targets map[string]*Entry
}

// target returns what a path is to become, or nil if it is not another checkout's concern.
func (s *sharing) target(rel string, now *Entry) *Entry {
	if name, rest := cutWorktree(rel); s.worktrees[name] {
		// A worktree cannot work without these, so only a command can have removed them.
		if now == nil && (rest == "HEAD" || rest == "gitdir" || rest == "commondir") || now.Is(Dir) && rest == "" {
			return nil
		}
		return stays
	}
	if s.refs[strings.TrimSuffix(strings.TrimPrefix(rel, "logs/"), ".lock")] {
		return stays
	}
	return s.targets[rel]
}

// A repoPair reads one git directory's small files, as recorded and as they are. It keeps the first error.
type repoPair struct {
	*comparer
	rel     string
	present *Entry
	err     error
}

func (p *repoPair) recorded(name string) *Entry {
	e, err := p.old.lookup(path.Join(p.rel, name))
	p.fail(err)
	return e
}

func (p *repoPair) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *repoPair) then(name string) (data []byte) {
	if e := p.recorded(name); e.Is(File) && e.Size <= maxGitFile {
		var err error
		data, err = p.old.store.object(e.Hash)
		p.fail(err)
	}
	return data
}

// now reads the file itself: git may have made or replaced it since it was listed.
func (p *repoPair) now(name string) []byte {
	data, err := p.scan.readPresent(path.Join(p.rel, name), maxGitFile)
	p.fail(ignoreGone(err))
	return data
}

// latest is for a file that a command may have removed.
func (p *repoPair) latest(name string) []byte {
	if data := p.now(name); data != nil {
		return data
	}
	return p.then(name)
}

// sharingOf finds the other checkouts of the git directory at rel, and what is theirs.
func (c *comparer) sharingOf(rel string, now *Entry) (sharing, error) {
	p := &repoPair{comparer: c, rel: rel, present: now}
	s := &sharing{worktrees: map[string]bool{}, refs: map[string]bool{}, targets: map[string]*Entry{}}
	olds, err := c.old.children(p.recorded("worktrees"))
	if err != nil {
		return *s, err
	}
	var others []string
	anyExists := false
	checkedOut := map[string]bool{}
	for o, n := range pairs(olds, orAbsent(now.at("worktrees")).children) {
		if !o.Is(Dir) && !n.Is(Dir) {
			continue
		}
		name := cmp.Or(n, o).Name
		checkout := p.checkoutOf(name)
		if checkout == "" || c.covers(checkout) {
			continue
		}
		// One that was removed must not come back. One whose entry a command deleted must.
		pointer, _ := git.ReadFile(checkout + "/.git") // if it cannot be read, it is gone
		exists := bytes.HasSuffix(bytes.TrimSpace(pointer), []byte("/worktrees/"+name))
		if s.worktrees[name] = n != nil || !exists; n == nil && !exists {
			continue
		}
		others, anyExists = append(others, checkout), anyExists || exists
		p.addBranches(s, checkedOut, "worktrees/"+name)
	}
	if s.inUse = len(others) > 0; !s.inUse {
		return *s, p.err
	}
	c.others = append(c.others, others...)
	// One that cannot be found may have been moved. But a command can write such an
	// entry too, and it must not keep this checkout's own branch from going back.
	if !anyExists {
		delete(s.refs, git.HeadBranch(p.now("HEAD")))
	}
	p.spareRefs(s)
	p.spareConfig(s)
	p.detachHead(s, checkedOut)
	if now.at("shallow") != nil { // without it, git looks for parents that were never fetched
		s.targets["shallow"] = stays
	}
	return *s, p.err
}

// checkoutOf returns where a linked worktree is, or "".
func (p *repoPair) checkoutOf(name string) string {
	dotGit := strings.TrimRight(string(p.latest("worktrees/"+name+"/gitdir")), "\r\n")
	if dotGit == "" {
		return ""
	}
	if !path.IsAbs(dotGit) {
		dotGit = path.Join(p.scan.roots[0].Name, p.rel, "worktrees", name, dotGit)
	}
	return fspath.RealPath(path.Dir(dotGit))
}

// covers reports whether a checkout's files go back with this rewind.
func (c *comparer) covers(checkout string) bool {
	workspace := &c.scan.roots[0]
	if !fspath.Within(checkout, workspace.Name) {
		return false
	}
	rel := path.Clean("." + checkout[len(workspace.Name):])
	nearest := rel
	for workspace.at(nearest) == nil {
		nearest = path.Dir(nearest)
	}
	chosen, _ := c.wants(rel)
	return chosen && !workspace.at(nearest).Is(LeftOut) && !workspace.at(nearest).isUnknown()
}

// addBranches notes the branches that a worktree is on, is rebasing or bisecting, or has been on since the checkpoint.
func (p *repoPair) addBranches(s *sharing, checkedOut map[string]bool, dir string) {
	branches := []string{git.HeadBranch(p.latest(dir + "/HEAD"))}
	for _, name := range []string{"rebase-merge/head-name", "rebase-apply/head-name", "rebase-merge/update-refs"} {
		branches = append(branches, strings.Fields(string(p.now(dir+"/"+name)))...)
	}
	branches = append(branches, "refs/heads/"+strings.TrimSpace(string(p.now(dir+"/BISECT_START"))))
	for _, ref := range branches {
		if name, ok := strings.CutPrefix(ref, "refs/heads/"); ok && name != "" {
			s.refs[ref], checkedOut[ref] = true, true
		}
	}
	ours := []string{git.HeadBranch(p.then("HEAD")), git.HeadBranch(p.now("HEAD"))}
	for _, message := range p.logged(dir + "/logs/HEAD") {
		if move, ok := strings.CutPrefix(message, "checkout: moving from "); ok {
			if left, _, _ := strings.Cut(move, " "); !slices.Contains(ours, "refs/heads/"+left) {
				s.refs["refs/heads/"+left] = true
			}
		}
	}
}

func (p *repoPair) logged(log string) []string { return git.ReflogAdded(p.then(log), p.now(log)) }

// spareRefs settles which refs stay as they are, whether loose or packed.
func (p *repoPair) spareRefs(s *sharing) {
	recorded, packed := git.ParsePackedRefs(p.then("packed-refs")), git.ParsePackedRefs(p.now("packed-refs"))
	existing := maps.Clone(packed)
	p.present.at("refs").walk("refs", func(ref string, e *Entry) bool {
		if e.Kind == File {
			existing[ref] = "loose"
		}
		return true
	})
	// A branch that is gone has nothing to lose, and its worktree needs it back.
	maps.DeleteFunc(s.refs, func(ref string, _ bool) bool { return existing[ref] == "" })
	for ref := range existing {
		if rest, ok := strings.CutPrefix(ref, "refs/remotes/"); ok {
			if _, branch, _ := strings.Cut(rest, "/"); s.refs["refs/heads/"+branch] {
				s.refs[ref] = true
			}
		}
	}
	for _, message := range p.logged("logs/refs/stash") { // "WIP on BRANCH: ..." or "On BRANCH: ..."
		if on, _, _ := strings.Cut(message, ":"); s.refs["refs/heads/"+on[strings.LastIndex(on, " ")+1:]] {
			s.refs["refs/stash"] = true
		}
	}

	wanted := maps.Clone(recorded)
	for ref := range s.refs {
		if delete(wanted, ref); packed[ref] != "" {
			wanted[ref] = packed[ref]
		}
	}
	if maps.Equal(wanted, packed) {
		s.targets["packed-refs"] = stays
	} else if !maps.Equal(wanted, recorded) {
		p.compose(s, "packed-refs", wanted.Bytes())
	}
}

// spareConfig keeps the upstreams of their branches, and the extensions that a worktree may have turned on.
func (p *repoPair) spareConfig(s *sharing) {
	data := p.then("config")
	recorded, _ := git.ParseConfig(data)           // git would refuse it too
	present, _ := git.ParseConfig(p.now("config")) // as above
	var added git.Config
	for _, e := range present {
		isUpstream := e.Section == "branch" && s.refs["refs/heads/"+e.Subsection] && (e.Name == "remote" || e.Name == "merge")
		isExtension := e.Key() == "extensions.worktreeconfig" || e.Key() == "extensions.relativeworktrees"
		if (isUpstream || isExtension) && recorded.Get(e.Key()) == "" {
			added = append(added, e)
		}
	}
	if added.Get("extensions.relativeworktrees") != "" {
		added = append(added, git.Entry{Section: "core", Name: "repositoryformatversion", Value: "1"})
	}
	switch {
	case len(added) == 0:
	case slices.Equal(slices.Concat(recorded, added), present):
		s.targets["config"] = stays
	default:
		p.compose(s, "config", slices.Concat(bytes.TrimSuffix(data, []byte("\n")), []byte("\n"), added.Bytes()))
	}
}

// detachHead keeps this checkout off a branch that another has taken since, where its commits would move the other's HEAD.
func (p *repoPair) detachHead(s *sharing, checkedOut map[string]bool) {
	branch := git.HeadBranch(p.then("HEAD"))
	if !checkedOut[branch] || !s.refs[branch] || git.HeadBranch(p.now("HEAD")) == branch {
		return
	}
	commit := strings.TrimSpace(string(p.then(branch)))
	if commit == "" {
		commit = git.ParsePackedRefs(p.then("packed-refs"))[branch]
	}
	if s.targets["HEAD"] = stays; commit != "" { // else it had no commits yet
		p.compose(s, "HEAD", []byte(commit+"\n"))
		p.detached = append(p.detached, strings.TrimPrefix(branch, "refs/heads/"))
	}
}

// compose gives a file a content that was never recorded.
func (p *repoPair) compose(s *sharing, name string, data []byte) {
	like := p.recorded(name)
	if !like.Is(File) {
		like = p.present.at(name)
	}
	if !like.Is(File) {
		p.fail(errors.New("its " + name + " changed while it was read"))
		return
	}
	e := Entry{Name: name, Kind: File, Mode: like.Mode, Attrs: like.Attrs, uid: like.uid, gid: like.gid}
	e.Hash, e.Size, _ = pour(discard, bytes.NewReader(data), int64(len(data))) // memory does not fail
	s.targets[name], p.drafts[e.Hash] = &e, data
}
