package held

import (
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/rules"
	"sbx/internal/sweep"
	"sbx/internal/text"
	"sbx/profile"
)

// Git exits with 0 from a switch in which it could not write some files, and the next "commit -a"
// takes their changes back. That is so where a host cannot hold changes, and for files outside the workspace.

// A Reflog is how far the record of the workspace's HEAD had come when a command started.
type Reflog struct {
	path string
	size int64
	repo git.Repo
	// fetched and started are when FETCH_HEAD and ORIG_HEAD had last been written.
	fetched, started time.Time
}

// MarkReflog comes before a command.
func MarkReflog(policy *profile.Policy) (r Reflog) {
	if repo, _ := git.Find(policy.Places.Workspace); repo.GitDir != "" {
		r.repo, r.fetched, r.started = repo, modified(repo.GitDir, "FETCH_HEAD"), modified(repo.GitDir, "ORIG_HEAD")
		r.path = filepath.Join(repo.GitDir, "logs", "HEAD")
		if info, err := os.Lstat(r.path); err == nil {
			r.size = info.Size()
		}
	}
	return r
}

// maxAdded bounds what a command can make sbx read.
const maxAdded = 256 << 10

// checkouts returns the moves of HEAD since the mark in which git was to write the files, as pairs of commits.
func (r Reflog) checkouts() (moves [][2]string) {
	if info, err := os.Lstat(r.path); err != nil || info.Size() <= r.size || !info.Mode().IsRegular() {
		return nil
	}
	f, err := os.OpenFile(r.path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	added, _ := io.ReadAll(io.NewSectionReader(f, r.size, maxAdded)) // what was read counts
	for line := range strings.Lines(string(added)) {
		head, message, _ := strings.Cut(line, "\t")
		words := strings.Fields(head)
		writes := slices.ContainsFunc([]string{"checkout", "merge", "pull", "rebase", "cherry-pick", "revert"}, func(verb string) bool { return strings.HasPrefix(message, verb) })
		if writes && len(words) > 2 && words[0] != words[1] {
			moves = append(moves, [2]string{words[0], words[1]})
		}
	}
	return moves
}

// Finish makes the vouched changes that git could not. If others are left, the error names them.
func (r Reflog) Finish(policy *profile.Policy) ([]profile.Notice, error) {
	moves, merge := r.checkouts(), r.attempt()
	if len(moves)+len(merge.targets) == 0 && !Of(policy.Places).hasSkipped() {
		return nil, nil
	}
	j := newJudge(policy)
	defer j.close()
	left := leftovers{}
	j.finishSkipped(left)
	notices := j.finishMoves(moves, left)
	if len(left) == 0 {
		return notices, j.findAborted(merge)
	}
	return notices, j.halfDone(slices.Collect(maps.Keys(left)), "outside the sandbox, read `git diff -R`, and then finish with "+j.steps(left, "git status"))
}

// leftovers are the files that are not as git believes, each with the command that mends it.
type leftovers map[string]string

const restore, remove, showConflict = "git restore", "rm", "git checkout -m"

func (l leftovers) add(path string, to git.Item) {
	if l[path] = restore; to == (git.Item{}) {
		l[path] = remove
	}
}

func (j *judge) finishMoves(moves [][2]string, left leftovers) (notices []profile.Notice) {
	if j.history == nil {
		return nil
	}
	closed := j.closedIn(moves)
	if len(closed) == 0 {
		return nil
	}
	// Git may have gone on to something else, which moves no HEAD.
	staged, written := map[string]git.Item{}, map[string]bool{}
	isClosed := func(rel []byte) bool { _, ok := closed[string(rel)]; return ok }
	if git.Staged(j.repo.GitDir, git.HashSize(j.repo.GitDir), isClosed, func(rel string, item git.Item, was bool) { staged[rel], written[rel] = item, was }) != nil {
		return nil
	}
	for _, rel := range slices.Sorted(maps.Keys(closed)) {
		from, to, path := closed[rel][0], closed[rel][1], filepath.Join(j.repo.Root, rel)
		if from == to || staged[rel] != to {
			continue
		}
		real, err := ReadReal(path)
		if j.isFixture(path) && err == nil && j.item(real) != to && j.mendFixture(path, real, to, written[rel]) {
			notices = append(notices, profile.Notice{Text: "put back " + Shown(j.Places, path) + ", as your own branch has it"})
			continue
		} else if written[rel] {
			continue
		} else if j.Files.Rules.Access(path) == rules.Hidden { // in which git cannot have seen an edit of the user's
			if (real.Kind != Absent || !j.isSparse()) && !j.catchUpHidden(path, to) {
				left.add(path, to)
			}
			continue
		}
		// Git may have been let to remove the old version, and not to write the new.
		if real.Kind == Absent && to != (git.Item{}) {
			from = git.Item{}
		}
		if err != nil && !fspath.IsReserved(path) || j.item(real) != from || real.Kind == Absent && j.isSparse() || j.isShown(path) || j.catchUp(path, real, to) {
			continue
		}
		left.add(path, to)
	}
	return notices
}

func (j *judge) isSparse() bool {
	return fspath.Exists(filepath.Join(j.repo.GitDir, "info", "sparse-checkout"))
}

// closedIn returns the first and last version of each file that the moves change, and that commands cannot write.
func (j *judge) closedIn(moves [][2]string) map[string][2]git.Item {
	closed := map[string][2]git.Item{}
	for _, move := range moves {
		from, err1 := j.history.Commit(move[0])
		to, err2 := j.history.Commit(move[1])
		if err1 != nil || err2 != nil {
			continue
		}
		_ = j.history.Compare(from, to, func(rel string, from, to git.Item) { // what has been compared counts
			path := filepath.Join(j.repo.Root, rel)
			if from.Mode == git.ModeGitlink || to.Mode == git.ModeGitlink || j.Files.Rules.Write(path).Allowed() && !j.isFixture(path) {
				return
			}
			if earlier, ok := closed[rel]; ok {
				from = earlier[0]
			}
			closed[rel] = [2]git.Item{from, to}
		})
	}
	return closed
}

// isShown reports whether commands see a copy in place of the real file, or git is told to ignore that.
func (j *judge) isShown(path string) bool {
	r, _ := j.store.Root(j.Files.Rules.HeldRoot(path)) // Settle tells of a damaged one
	if r != nil && r.Removed {
		list, _ := ExcludeFile(path)
		return list != "" && j.Files.Rules.Write(list).Allowed()
	}
	return r != nil
}

// catchUp gives the real file the version that git meant to write, if that is vouched for.
func (j *judge) catchUp(path string, real File, to git.Item) bool {
	c, ok := changeTo(j.history.Objects, path, real, to)
	return ok && j.Files.Rules.HeldRoot(path) != "" && j.passes(c) && j.apply(c)
}

// isFixture reports whether path is a hook or the configuration of a bare repository, such as tests keep among the tracked files.
func (j *judge) isFixture(path string) bool {
	return j.Files.Rules.GuardedGitPart(path, git.IsGitDir) != "" && j.Files.Rules.Write(path).Allowed()
}

// mendFixture gives such a file the vouched version that the gate has refused, or that the sweep has moved aside.
func (j *judge) mendFixture(path string, real File, to git.Item, written bool) bool {
	aside, _ := ReadReal(path + sweep.Suffix) // mostly there is none
	c, ok := changeTo(j.history.Objects, path, real, to)
	if !ok || c.New.Kind == Absent || written && j.item(aside) != to || !written && real.Kind != Absent || !j.isInHistory(c) || !j.apply(c) {
		return false
	}
	return !written || j.apply(Change{Path: path + sweep.Suffix, Old: aside})
}

func changeTo(objects *git.Objects, path string, real File, to git.Item) (c Change, ok bool) {
	if c = (Change{Path: path, Old: real}); to == (git.Item{}) {
		return c, !isInGitDir(path)
	}
	kind, data, err := objects.Read(to.Object)
	c.New = NewFile(map[bool]Kind{false: Plain, true: Program}[to.Mode == git.ModeProgram], data)
	return c, err == nil && kind == "blob" && to.Mode != git.ModeLink && !isInGitDir(path)
}

func (j *judge) apply(c Change) bool {
	unlock, err := j.store.Lock()
	if err != nil {
		return false
	}
	defer unlock()
	return j.store.Apply(c) == nil
}

// mostNamed bounds the files in a message.
const mostNamed = 10

func (j *judge) halfDone(paths []string, hint string) error {
	return &profile.Error{Err: errors.New("git was left half done, as it could not change " + List(j.Places, paths, mostNamed)), Hint: hint}
}

// steps spells the commands. lister is one that shows the files which are not named.
func (j *judge) steps(left leftovers, lister string) string {
	paths := slices.Sorted(maps.Keys(left))
	files := map[string]string{}
	for _, path := range paths[:min(len(paths), mostNamed)] {
		command, from := left[path], j.Places.Dir
		if top := strings.TrimSuffix(path, "/"+checkoutOf(path)); top != j.repo.Root && command != remove { // a clone or worktree
			command, from = strings.Replace(command, "git", "git -C "+text.Quote(top), 1), top
		}
		rel, _ := filepath.Rel(from, path) // both are absolute
		files[command] += " " + text.Quote(rel)
	}
	var steps []string
	for _, command := range slices.Sorted(maps.Keys(files)) {
		steps = append(steps, "`"+command+" --"+files[command]+"`")
	}
	if len(paths) > mostNamed {
		steps = append(steps, "likewise for the rest, which `"+lister+"` lists")
	}
	return strings.Join(steps, " and ")
}
