package vouch

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/inputs"
	"sbx/internal/rules"
	"sbx/profile"
)

// ledgersDir ends in the version of its format. A ledger only grows. Each line is a kind, a space and the
// name of an object. Beside it, a file with lastSuffix sums up the visits, the repository and its stock at the last look.
const (
	ledgersDir = "ledgers/1"
	lastSuffix = ".last"
)

// The kinds of line. Those of one look are in this order.
const (
	// original is a branch, local or remote, from before any command could write to the repository.
	original = 'a'
	// byUser is a local branch that moved outside. A remote one may hold what a command has pushed.
	byUser = 'b'
	// unrelated is any other ref that moved outside.
	unrelated = 'c'
	// byCommand is a ref, and staged a file in an index, that a command may have put there.
	byCommand = 'd'
	staged    = 'e'
	// stored has, in place of a name, how far the record of the commands' objects went.
	stored = 'f'
)

func ledgerOf(places profile.Places, common string) string {
	return filepath.Join(places.Common, ledgersDir, profile.PathID(cmp.Or(fspath.Identity(common), common)))
}

// observe enters what is new in the workspace's repository. If it cannot, a later look takes that for a command's.
func (v *Visit) observe(policy *profile.Policy) {
	places := policy.Places
	repo, _ := git.Find(places.Workspace)
	if repo.GitDir == "" {
		return
	}
	path := ledgerOf(places, repo.CommonDir)
	last, err := create(path+lastSuffix, os.O_RDWR)
	if err != nil {
		return
	}
	defer last.Close()
	if unix.Flock(int(last.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil { // another run is looking
		return
	}
	var buf [3 * sumSize]byte
	n, _ := last.ReadAt(buf[:], 0) // it is empty at first
	wasVisits, wasState, stockSum := string(buf[:sumSize]), string(buf[sumSize:2*sumSize]), string(buf[2*sumSize:])

	before, ever := visits(places, repo.CommonDir)
	isFirst := n == 0 && !ever && !places.WasWritable(repo.CommonDir)
	isOutside := before != "" && (before == wasVisits || isFirst)
	found, err := look(repo.CommonDir)
	var taking *stocktaking
	// What the user stores with no other change is left to count as the next command's.
	if !isOutside || found.sum != wasState {
		batches, listErr := v.lister.Batches(repo.CommonDir, found.gitDirs)
		if sum := sumOf(batches); sum != stockSum {
			taking, stockSum = takeStock(path, repo.CommonDir, batches, isOutside), sum
		}
		err = errors.Join(err, listErr)
	}
	after, _ := visits(places, repo.CommonDir)
	if before != after || err != nil || taking != nil && taking.failed {
		if after = ""; isOutside {
			taking = nil // it has passed over too much, and is left to the next look
		}
		isOutside, stockSum = false, ""
	}
	var lines []line
	if found.sum != wasState {
		lines = found.lines(policy, repo, isFirst, isOutside && (taking == nil || !taking.followed))
	}
	if taking.enter(path, lines, isOutside) != nil || found.failed {
		after, found.sum, stockSum = "", "", ""
	}
	if now := fmt.Sprintf("%*s%*s%*s", sumSize, after, sumSize, found.sum, sumSize, stockSum); now != string(buf[:]) {
		_, _ = last.WriteAt([]byte(now), 0) // an older one matches no later visit
	}
}

// sumSize is the length of a SHA-256 sum in hexadecimal.
const sumSize = 64

// A sighting is the state of a repository at one look.
type sighting struct {
	gitDirs []string
	// tips are objects and their refs.
	tips [][2]string
	// pending is what else the user's next git command may take.
	pending []git.Pending
	sum     string
	// failed is set if an index could not be read.
	failed bool
}

func look(common string) (*sighting, error) {
	s, h := &sighting{gitDirs: git.GitDirs(common)}, sha256.New()
	err := git.Tips(common, s.gitDirs, func(ref, object string) {
		s.tips = append(s.tips, [2]string{object, ref})
		_, _ = io.WriteString(h, object+ref) // a hash takes all
	})
	for _, dir := range s.gitDirs {
		git.Pendings(dir, func(p git.Pending) {
			p.Object = cmp.Or(p.Object, unknown(p.File+"\x00"+p.Text))
			s.pending = append(s.pending, p)
			_, _ = io.WriteString(h, p.Object+p.File) // a hash takes all
		})
		var st unix.Stat_t
		inputs.Note(filepath.Join(dir, "index"), inputs.Status)
		_ = unix.Stat(filepath.Join(dir, "index"), &st) // a new repository has none
		fmt.Fprint(h, st.Ino, st.Size, st.Ctim.Nano())
	}
	s.sum = fmt.Sprintf("%x", h.Sum(nil))
	return s, err
}

// unknown returns a name that no object has, for something that sbx cannot read. As a command's, it
// stops all vouching from there on, like any object that is missing.
func unknown(what string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte("unknown "+what)))
}

// A line is new unless the ledger has its object with one of the kinds in unless.
type line struct {
	kind           byte
	object, unless string
}

func (s *sighting) lines(policy *profile.Policy, repo git.Repo, isFirst, isOutside bool) (lines []line) {
	const onBranch = string(original) + string(byUser) + string(byCommand)
	for _, tip := range s.tips {
		object, isLocal := tip[0], strings.HasPrefix(tip[1], "refs/heads/")
		switch {
		case isOutside && isFirst && (isLocal || strings.HasPrefix(tip[1], "refs/remotes/")):
			lines = append(lines, line{original, object, onBranch})
		case isOutside && isLocal:
			lines = append(lines, line{byUser, object, onBranch})
		case isOutside:
			lines = append(lines, line{unrelated, object, onBranch + string(unrelated)})
		case isLocal || tip[1] == "HEAD":
			lines = append(lines, line{byCommand, object, onBranch})
		default:
			lines = append(lines, line{byCommand, object, onBranch + string(unrelated)})
		}
	}
	for _, p := range s.pending {
		if isOutside {
			lines = append(lines, line{unrelated, p.Object, onBranch + string(unrelated)})
		} else {
			lines = append(lines, line{byCommand, p.Object, onBranch})
		}
	}
	if isOutside {
		return lines
	}
	// The user's next commit takes in whatever is staged, and they may never have had that in a file.
	wanted, hashSize := mayBeProtected(policy, repo.Root), git.HashSize(repo.CommonDir)
	objects := git.OpenObjects(repo.CommonDir)
	defer objects.Close()
	for _, dir := range s.gitDirs {
		err := git.Staged(dir, hashSize, wanted, func(_ string, item git.Item, _ bool) {
			lines = append(lines, line{staged, item.Object, string(staged)})
		})
		s.failed = s.failed || err != nil
		// The ledger has the commit of HEAD, so only what differs from that is news.
		base, _ := objects.Commit(s.branchTip(dir)) // without one, every file is
		if objects.Cached(dir, base, func(path string, item git.Item) {
			if wanted([]byte(path)) {
				lines = append(lines, line{staged, item.Object, string(staged)})
			}
		}) != nil {
			lines = append(lines, line{byCommand, unknown("index"), onBranch})
		}
	}
	return lines
}

// branchTip returns the commit that gitDir has checked out, if it was sighted as a local branch or a HEAD.
func (s *sighting) branchTip(gitDir string) (object string) {
	head, _ := git.ReadFile(filepath.Join(gitDir, "HEAD")) // then it matches nothing
	branch, detached := git.HeadBranch(head), [2]string{strings.TrimSpace(string(head)), "HEAD"}
	for _, tip := range s.tips {
		if tip == detached || tip[1] == branch && strings.HasPrefix(branch, "refs/heads/") {
			object = tip[0]
		}
	}
	return object
}

// mayBeProtected returns a quick test, for the many paths of an index, that passes all that are protected.
func mayBeProtected(policy *profile.Policy, root string) func(path []byte) bool {
	var others [][]byte
	for _, r := range policy.Files.Rules.All() {
		if r.Effect == rules.Protect && r.Base != root && fspath.Within(r.Base, root) && !strings.Contains(r.Base[len(root):], "/.") {
			others = append(others, []byte(r.Base[len(root)+1:]))
		}
	}
	for _, name := range rules.Names(rules.AtAnyDepth) {
		if name[0] != '.' {
			others = append(others, []byte(name))
		}
	}
	return func(path []byte) bool {
		return len(path) == 0 || path[0] == '.' || bytes.Contains(path, []byte("/.")) ||
			slices.ContainsFunc(others, func(name []byte) bool { return bytes.Contains(path, name) })
	}
}

func readLedger(path string) (lines []line, _ error) {
	data, err := os.ReadFile(path)
	if fspath.IsAbsent(err) {
		return nil, nil
	}
	for text := range strings.SplitSeq(string(data), "\n") {
		if len(text) == 2+40 || len(text) == 2+64 { // a crash may have cut one short
			lines = append(lines, line{kind: text[0], object: text[2:]})
		}
	}
	return lines, err
}

// enter appends those of the lines that are new.
func enter(path string, lines []line) error {
	if len(lines) == 0 {
		return nil
	}
	old, err := readLedger(path)
	if err != nil {
		return err
	}
	kinds := map[string]string{}
	for _, l := range old {
		kinds[l.object] += string(l.kind)
	}
	slices.SortStableFunc(lines, func(a, b line) int { return int(a.kind) - int(b.kind) })
	var text []byte
	for _, l := range lines {
		if !strings.ContainsAny(kinds[l.object], l.unless) {
			kinds[l.object] += string(l.kind)
			text = fmt.Appendf(text, "\n%c %s", l.kind, l.object)
		}
	}
	if text == nil {
		return nil
	}
	f, err := create(path, os.O_WRONLY|os.O_APPEND)
	if err != nil {
		return err
	}
	_, err = f.Write(text)
	return errors.Join(err, f.Close())
}
