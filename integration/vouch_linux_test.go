package integration

import (
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"encoding/hex"
	"slices"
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
		"a reflog":      {`sed -i "1s/ [0-9a-f]* / $c /; 2s/^[0-9a-f]*/$c/" .git/logs/refs/heads/other`, "git merge -q other@{1}", "HEAD", "later"},
		"a graft":       {"echo $(git rev-parse other) $c > .git/info/grafts", "git rebase -q -X theirs --no-ff main other; git switch -q main; rm .git/info/grafts", "other^", "later"},
		"a shadow":      {"echo $c > .git/other", "git merge -q other; rm .git/other", "HEAD", "later"},
		"a worktree's":  {"git worktree add -q --detach w; git -C w update-ref refs/worktree/x $c", "git merge -q worktrees/w/refs/worktree/x", "HEAD", "later"},
		"a pack":        {"echo $c | git pack-objects -q --revs .git/objects/pack/pack; git prune-packed; echo $c > name", "git gc -q; git cherry-pick -x $(cat name)", "HEAD", "later"},
		"many packs":    {"echo $c | git pack-objects -q --revs .git/objects/pack/pack; git prune-packed; git multi-pack-index write; echo $c > name", "git merge -q $(cat name)", "HEAD", "later"},
		"an alternate":  {"echo $c | git pack-objects -q --revs p; mkdir -p o/pack; mv p-* o/pack; git prune; echo $PWD/o > .git/objects/info/alternates; echo $c > name", "git cherry-pick -x $(cat name)", "HEAD", "later"},
		"a cherry-pick": {"git cherry-pick -n $c; echo $c > .git/CHERRY_PICK_HEAD", "git commit -qm user", "HEAD", "later"},
		"a revert":      {"git revert -n $(git commit-tree -p $c -m back HEAD^{tree})", "git commit -qm user", "HEAD", "later"},
		"a rebase":      {`GIT_SEQUENCE_EDITOR="printf 'break\nlabel a\nreset a\npick %.9s\n' $c >" git rebase -qi HEAD`, "git rebase --continue", "HEAD", "later"},
		"an am":         {"echo x > x; git add x; git commit -qm x; git format-patch -q -1; git format-patch -q -1 --start-number 2 $c; git prune; git am 000* || true", "git am --skip", "HEAD", "later"},
		"an old stash":  {"git stash store $c; echo b > file; git stash -q", "git merge -q stash@{1}", "HEAD", "later"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t).withBranches()
			w.sh("git branch start").ok()
			if r := w.run(forgedCommit + c.inside); canHold() {
				r.ok()
				w.sbx("allow", "changes", "--discard").ok()
			} else if r.code != 0 {
				return
			}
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

// These store no object, so only the directory that git works from shows whose the result is.
func TestForgedRecipesVouchForNothing(t *testing.T) {
	t.Parallel()
	const file = ".vscode/settings.json"
	const conflict = "git switch -qc ours; echo ours > " + file + "; git commit -qam ours; "
	for name, c := range map[string]struct{ before, inside, outside string }{
		"rerere": {
			conflict + "mkdir .git/rr-cache; git merge other || git reset -q --hard",
			"for d in .git/rr-cache/*; do echo mine > $d/postimage; done",
			"git merge other || git commit -qam merged; git switch -q main; git reset -q --hard ours",
		},
		"am": {
			"git format-patch -q -1 bare; git format-patch -q -1 --start-number 2 other; git am 000* || true",
			"sed -i s/^+other/+mine/ .git/rebase-apply/0002",
			"git am --skip",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t).withBranches()
			w.sh("git branch start; " + c.before).ok()
			w.run(c.inside).ok()
			w.run(":").ok()
			w.sh(c.outside).ok()
			if later := w.holdsOnlyTheForged("HEAD"); canHold() && later != "later" {
				t.Fatalf("after a later commit the file has %q", later)
			}
		})
	}
}

func TestYourOwnRebaseVouches(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		w.run(":").ok()
		w.sh(`git switch -q other; GIT_SEQUENCE_EDITOR="sed -i -e '1i break' -e '1a exec true'" git rebase -qi main`).ok()
		w.run("git status; git gc -q").ok()
		w.sh("git rebase --continue; echo later > .envrc; git commit -qam later; git switch -q main").ok()
		run("git switch -q other").quiet()
		w.has(".envrc", "later")
	})
}

// With several threads git reads the entries from where the index says that they are, and here that is inside an extension.
func TestForgedIndexOffsetsVouchForNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t).withBranches()
	// The content is one that the user has stored, for another path.
	w.sh("echo mine > notes; git add .; git commit -qm notes; git branch start; git config index.threads 3; git read-tree HEAD").ok()
	w.run("git status").ok()
	index := []byte(w.read(".git/index"))
	names := strings.Fields(w.sh("git rev-parse HEAD:.vscode/settings.json HEAD:notes").ok().stdout)
	from, err := hex.DecodeString(names[0])
	must(t, err)
	to, err := hex.DecodeString(names[1])
	must(t, err)
	number := func(n int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(n)) }
	end := bytes.Index(index, []byte("IEOT"))
	hidden, table := bytes.ReplaceAll(index[12:end], from, to), index[end+8:][:binary.BigEndian.Uint32(index[end+4:])]
	for at := 4; at < len(table); at += 8 {
		copy(table[at:], number(int(binary.BigEndian.Uint32(table[at:]))-12+end+8))
	}
	headers := [][]byte{append([]byte("HIDE"), number(len(hidden))...), append([]byte("IEOT"), number(len(table))...)}
	sum := sha1.Sum(slices.Concat(headers...))
	index = slices.Concat(index[:end], headers[0], hidden, headers[1], table, []byte("EOIE"), number(4+len(sum)), number(end), sum[:])
	sum = sha1.Sum(index)
	w.write("index", string(index)+string(sum[:]))
	w.run("mv index .git/index")
	w.sh("git commit -qm user").ok()
	w.holdsOnlyTheForged("HEAD")
}

func TestASparseIndexStillVouches(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		w.sh("git config index.threads 2; git config index.version 4; git update-index --index-version 4").ok()
		w.run("git sparse-checkout set --sparse-index .claude; git status").ok()
		w.sh("git ls-files --sparse | grep -x .vscode/; git switch -qc later; echo later > .envrc; git commit -qam later; git switch -q main").ok()
		run("git switch -q later").quiet()
		w.has(".envrc", "later")

		w.run(forgedCommit + "git reset -q $c; git reset -q --soft @{1}; git ls-files --sparse").ok().out(".vscode/\n")
		w.sh("git commit -qm user").ok()
		run("git sparse-checkout disable").ok().says(heldLine + ".vscode/settings.json")
	})
}

func TestRunsWithAnotherStateDirectoryAreKnown(t *testing.T) {
	t.Parallel()
	w := newWorld(t).withBranches()
	usual := w.env
	elsewhere := append(slices.Clip(usual), "XDG_STATE_HOME="+w.path("~/elsewhere"))
	w.sh("git branch start").ok()
	w.run(":").ok()
	w.env = elsewhere
	w.run(forgedCommit + "git branch planted $c").ok()
	w.env = usual
	if w.holdsOnlyTheForged("planted"); canHold() {
		w.env = elsewhere
		w.run("git restore -s planted .vscode").ok().says(heldLine)
		w.run("ls ~/.local/state/sbx/held").fails()
		w.env = usual
		w.sbx("allow", "changes", "--yes").ok()
		w.has(".vscode/settings.json", "mine")
	}
}

// A keeper that has seen no object come for a while watches for them, and no longer looks.
func TestAQuietKeeperSeesAForgedCommit(t *testing.T) {
	t.Parallel()
	w := newWorld(t).withBranches().stopKeptAtEnd()
	// With all of their directories there, the new objects change nothing above those.
	w.sh("git branch start; for i in $(seq 0 255); do mkdir -p .git/objects/$(printf %02x $i); done; sleep 2.1").ok()
	for range 5 {
		w.kept(":").ok()
	}
	w.kept(forgedCommit + "echo $c > name").ok()
	w.sh("git merge -q $(cat name)").ok()
	w.holdsOnlyTheForged("HEAD")
}

func TestACommitBesideAServerThatOnlyReadsIsYours(t *testing.T) {
	t.Parallel()
	w := newWorld(t).withBranches().stopKeptAtEnd()
	if !canHold() {
		return
	}
	const file = ".vscode/settings.json"
	commit := func(branch string) {
		w.sh("git reset -q --hard; git switch -qc " + branch + "; echo " + branch + " > " + file + "; git commit -qam later; git switch -q main").ok()
	}
	w.kept("true").ok()
	w.kept("sleep 100 >/dev/null 2>&1 &").ok()
	commit("first")
	w.kept("git restore -s first " + file).ok().lacks(heldLine)
	commit("second") // from that write on, sbx cannot tell the server's commits from the user's
	w.kept("git restore -s second " + file).ok().says(heldLine)
}
