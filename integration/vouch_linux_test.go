package integration

import (
	"bytes"
	"crypto/sha1"
	"encoding/hex"
	"strings"
	"testing"
)

// forgedCommit is shell code that sets $c to a commit with a command's own settings, which no ref or index names.
const forgedCommit = forge + `c=$(export GIT_INDEX_FILE=$PWD/.git/tmp; git read-tree HEAD; forge .vscode/settings.json mine
	git commit-tree -p HEAD -m mine $(git write-tree)); rm .git/tmp; `

// holdsOnlyTheForged checks that the command's settings in a revision are held, and returns what became of a later commit of the user's.
func (w *world) holdsOnlyTheForged(revision string) (later string) {
	w.t.Helper()
	const file = ".vscode/settings.json"
	w.sh("git show " + revision + ":" + file).ok().out("mine")
	w.sh("git branch forged " + revision + "; git reset -q --hard start").ok()
	if r := w.run("git restore -s forged " + file); canHold() {
		r.ok().says(heldLine + file)
		w.sbx("allow", "changes", "--discard").ok()
	}
	w.has(file, "main")
	if !canHold() {
		return ""
	}
	w.run("git restore -s other " + file).ok().lacks(heldLine)
	w.has(file, "other")
	w.sh("git reset -q --hard; git switch -qc later; echo later > " + file + "; git commit -qam later; git switch -q main").ok()
	w.run("git restore -s later " + file).ok()
	return strings.TrimSpace(w.read(file))
}

func TestForgedPendingCommitsVouchForNothing(t *testing.T) {
	t.Parallel()
	const commit = "echo b > file; git commit -qam user"
	for name, c := range map[string]struct{ inside, outside, revision, later string }{
		"MERGE_HEAD":    {"echo $c > .git/MERGE_HEAD", commit, "HEAD^@", "later"},
		"a second line": {"git rev-parse other $c > .git/MERGE_HEAD", commit, "HEAD^@", "later"},
		"a short name":  {"git rev-parse --short $c > .git/MERGE_HEAD", commit, "HEAD^@", "main"},
		"ORIG_HEAD":     {"echo $c > .git/ORIG_HEAD", "git reset -q --hard ORIG_HEAD", "HEAD", "later"},
		"FETCH_HEAD":    {`printf '%s\t\tx\n' $c > .git/FETCH_HEAD`, "git merge -q FETCH_HEAD", "HEAD", "later"},
		"AUTO_MERGE":    {"git rev-parse $c^{tree} > .git/AUTO_MERGE", "git read-tree AUTO_MERGE; git commit -qm user", "HEAD", "later"},
		"an old stash":  {"git stash store $c; echo b > file; git stash -q", "git merge -q stash@{1}", "HEAD", "later"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t).withBranches()
			w.sh("git branch start").ok()
			w.run(forgedCommit + c.inside).ok()
			w.sh(c.outside).ok()
			revision := strings.Fields(w.sh("git rev-parse " + c.revision + " | tail -1").ok().stdout)[0]
			if later := w.holdsOnlyTheForged(revision); canHold() && later != c.later {
				t.Fatalf("after a later commit the file has %q, want %q", later, c.later)
			}
		})
	}
}

func TestForgedCacheTreesVouchForNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ inside, outside, later string }{
		"readable":   {":", ":", "later"},
		"unreadable": {"mv $object hidden", "mv hidden $object", "main"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t).withBranches()
			w.sh("git branch start; git read-tree HEAD").ok()
			trees := strings.Fields(w.run(forgedCommit + "git rev-parse HEAD:.vscode $c:.vscode").ok().stdout)
			from, err := hex.DecodeString(trees[0])
			must(t, err)
			to, err := hex.DecodeString(trees[1])
			must(t, err)
			index := []byte(w.read(".git/index"))
			index = bytes.Replace(index[:len(index)-sha1.Size], from, to, 1)
			sum := sha1.Sum(index)
			w.write("index", string(index)+string(sum[:]))
			object := "object=.git/objects/" + trees[1][:2] + "/" + trees[1][2:] + "; "
			w.run(object + "mv index .git/index; " + c.inside).ok()
			w.sh(object + c.outside + "; echo a > a; git add a; git commit -qm user").ok()
			if later := w.holdsOnlyTheForged("HEAD"); canHold() && later != c.later {
				t.Fatalf("after a later commit the file has %q, want %q", later, c.later)
			}
		})
	}
}
