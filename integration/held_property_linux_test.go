package integration

import (
	"cmp"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// The last of these is ordinary. Git removes and remakes files and directories at the top, further down, and in ".claude".
var trackedNames = []string{
	".vscode/settings.json", ".vscode/deep/tasks.json", ".claude/commands/y.md", ".claude/settings.json", ".claude/notes.md",
	".envrc", ".mcp.json", ".sbx.json", "opencode.json", "pkg/.envrc", "pkg/.idea/x.xml", ".github/hooks/h.json", "pkg/main.go",
}

// commandsMark is in all that the commands write, and in nothing of the user's.
const commandsMark = "by-a-command"

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// usersBranches is shell code that makes four branches with random versions of the names.
func usersBranches(r *rand.Rand) (code string) {
	for branch := range 4 {
		if branch > 0 {
			code += fmt.Sprintf("git switch -qc b%d b%d\n", branch, r.IntN(branch))
		}
		for _, name := range trackedNames {
			switch n := r.IntN(8); {
			case n == 0:
				code += "rm -f " + name + "\n"
			case n < 3 || branch == 0:
				code += fmt.Sprintf("mkdir -p %s; echo '{\"$schema\": \"%d\"}' > %s\n", filepath.Dir(name), branch, name)
			}
		}
		code += fmt.Sprintf("git add -A; git commit -q --allow-empty -m %d\n", branch)
		if branch == 0 {
			code += "git branch -m b0\n"
		}
	}
	return code
}

func randomGit(r *rand.Rand, step int) string {
	branch, name := "b"+strconv.Itoa(r.IntN(4)), pick(r, trackedNames...)
	write := fmt.Sprintf(`forge %s '{"$schema": "%s %d"}' && git checkout -q -- %[1]s`, name, commandsMark, step)
	return pick(r,
		"git switch -q "+branch, "git switch -q "+branch, "git checkout -qf "+branch, "git merge -q --no-edit "+branch, "git merge --abort",
		"git pull -q --rebase . "+branch, "git pull -q --no-rebase --no-edit -X theirs . "+branch, "git rebase -q -X ours "+branch, "git rebase --abort",
		"git cherry-pick "+branch, "git revert --no-edit HEAD", "git reset -q --hard "+branch, "git reset -q --keep "+branch, "git reset -q "+branch,
		"git stash -q", "git stash -qu", "git stash pop -q", "git checkout -q "+branch+" -- "+name, "git rm -qf "+name, "git clean -qfd", "git clean -qfdx",
		"git rm -qf "+name+" && "+pick(r, "git reset -q", "git stash -q", "git commit -qm gone ."), "git diff HEAD "+branch+" | git apply",
		"git mv -k "+name+" "+pick(r, append([]string{"main.go"}, trackedNames...)...), "git add -A && git commit -qm all", write, write, write+" && git commit -qm one", write+" && git reset -q",
	)
}

// readAll is shell code that prints the files. A single one of settings stays in sight when its removal is held, so git says which to read.
const readAll = `{ git ls-files -co -X .git/info/exclude | sort -u; git ls-files -d | sort -u; } | sort | uniq -u | xargs -r grep -H .
git ls-files -oi -X .git/info/exclude | grep -vx -e .sbx.json -e opencode.json
`

// marked returns a protected file of the project that has a command's content, or "".
func (w *world) marked() (found string) {
	_ = filepath.WalkDir(w.project, func(path string, e fs.DirEntry, err error) error { // files come and go
		if err != nil || e.Name() == ".git" || e.Name() == "pkg" && !host.gate { // placeholders hold no absent name below the top
			return filepath.SkipDir
		}
		if data, _ := os.ReadFile(path); e.Name() != "main.go" && e.Name() != "notes.md" && strings.Contains(string(data), commandsMark) {
			found = path
		}
		return nil
	})
	return found
}

// SBX_TEST_SEEDS asks for more seeds than the usual few.
func TestRandomGitIsAsOutside(t *testing.T) {
	t.Parallel()
	seeds, _ := strconv.Atoi(os.Getenv("SBX_TEST_SEEDS"))
	for seed := range cmp.Or(seeds, 30) {
		if seeds == 0 && seed > 3 && seed != 29 { // which moves a file into a directory whose removal is held
			continue
		}
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			r := rand.New(rand.NewPCG(uint64(seed), 18))
			native, w, setUp := newWorld(t), newWorld(t).stopKeptAtEnd(), usersBranches(r)
			for _, each := range []*world{native, w} {
				each.env = append(each.env, "GIT_AUTHOR_DATE=2020-01-01T00:00:00Z", "GIT_COMMITTER_DATE=2020-01-01T00:00:00Z")
				each.sh(setUp).ok()
			}
			done, leaked := make(chan struct{}), make(chan string, 1)
			go func() {
				for {
					found := w.marked()
					select {
					case <-done:
					default:
						if found == "" {
							time.Sleep(2 * time.Millisecond)
							continue
						}
					}
					leaked <- found
					return
				}
			}()
			defer func() {
				close(done)
				if path := <-leaked + w.marked(); path != "" {
					t.Error("a command's content has appeared at " + path)
				}
			}()
			if seed%4 == 3 && canHold() {
				w.background("sleep 100")
			}
			var history string
			for step := range 20 {
				code := forge + "set +e\n"
				for range 1 + r.IntN(2) {
					code += "{ " + randomGit(r, step) + "; } >&2; echo $?; ls -lRA -I .git >/dev/null; echo walk $?\n"
				}
				// Not always, since a status mends what git has noted about the files.
				if r.IntN(2) == 0 || step == 19 {
					code += "git status --short; git rev-parse HEAD; " + readAll
				}
				history += code[len(forge)+len("set +e\n"):] + "--\n"
				// The two kinds of sandbox take turns in one workspace.
				want, got := native.sh(code+":"), w.run(code+":", pick(r, nil, keep)...)
				if canHold() && (got.code != 0 || got.stdout != want.stdout) {
					t.Fatalf("after\n%s\n%s\noutside:\n%s%s\ninside, with status %d:\n%s%s", setUp, history, want.stdout, want.stderr, got.code, got.stdout, got.stderr)
				}
			}
		})
	}
}
