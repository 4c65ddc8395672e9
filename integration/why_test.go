package integration

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// seedsVar, such as "100-500", replaces the seeds that TestWhyAgreesWithTheKernel tries.
const seedsVar = "SBX_TEST_SEEDS"

// newName is in no random tree, and no random glob matches it: globs bind only what exists.
const newName = "new"

func init() { helpers["attempt"] = attempt }

// attempt takes pairs of "read" or "write" and a path, and prints "ok" or the error of each.
func attempt(args []string) error {
	for pair := range slices.Chunk(args, 2) {
		action, name := pair[0], pair[1]
		flag := os.O_RDONLY
		if action == "write" {
			flag = os.O_WRONLY | os.O_CREATE
		}
		f, err := os.OpenFile(name, flag, 0o644)
		if err != nil {
			fmt.Println(err)
			continue
		}
		f.Close()
		fmt.Println("ok")
	}
	return nil
}

// A randomTree is spread over the project and the home directory.
type randomTree struct {
	*world
	*rand.Rand
	dirs, files []string
	log         []string
}

func pickOne[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func (tree *randomTree) grow() {
	tree.dirs = []string{".", "~/"}
	for range 16 {
		name := path.Join(pickOne(tree.Rand, tree.dirs...), pickOne(tree.Rand, "a", "b", "c", "x.txt", "y z", ".aws", ".mcp.json"))
		if tree.exists(name) {
			continue
		}
		switch kind := tree.IntN(8); {
		case kind < 3:
			must(tree.t, os.Mkdir(tree.path(name), 0o755))
			tree.dirs, tree.log = append(tree.dirs, name), append(tree.log, "mkdir "+name)
		case kind < 7 || len(tree.files) == 0:
			tree.write(name, "")
			tree.files, tree.log = append(tree.files, name), append(tree.log, "touch "+name)
		default:
			target := pickOne(tree.Rand, tree.files...)
			must(tree.t, os.Symlink(tree.path(target), tree.path(name)))
			tree.files, tree.log = append(tree.files, name), append(tree.log, "ln -s "+target+" "+name)
		}
	}
	// A directory that is also reached through a link.
	link, target := pickOne(tree.Rand, "link", "~/link"), pickOne(tree.Rand, tree.dirs...)
	must(tree.t, os.Symlink(tree.path(target), tree.path(link)))
	tree.dirs, tree.log = append(tree.dirs, link), append(tree.log, "ln -s "+target+" "+link)
}

// entries returns a few paths and globs for a list. Only a deny names what is absent.
func (tree *randomTree) entries(deny bool) []string {
	entries := []string{}
	for range tree.IntN(4) {
		dir := pickOne(tree.Rand, tree.dirs...)
		switch kind := tree.IntN(6); {
		case kind == 0:
			entries = append(entries, path.Join(dir, pickOne(tree.Rand, "?", "*.txt", "**/a", "**/*.txt", "[ab]/c", "*/b")))
		case kind == 1 && deny:
			entries = append(entries, path.Join(dir, newName))
		case kind < 4 && dir != ".":
			entries = append(entries, dir)
		case len(tree.files) > 0:
			entries = append(entries, pickOne(tree.Rand, tree.files...))
		}
	}
	return entries
}

func (tree *randomTree) settings() string {
	lists, err := json.Marshal(map[string][]string{
		"allowWrite": tree.entries(false), "denyWrite": tree.entries(true),
		"allowRead": tree.entries(false), "denyRead": tree.entries(true),
	})
	must(tree.t, err)
	permissions := pickOne(tree.Rand, ``, ``, `"deny": ["Read(x.txt)"]`, `"deny": ["Edit(b/**)"]`, `"blockReadsOutsideWorkingDirectories": true`)
	return fmt.Sprintf(`{"sandbox": {"filesystem": %s}, "permissions": {%s}}`, lists, permissions)
}

func (tree *randomTree) attempts() (args []string) {
	for _, name := range tree.files {
		args = append(args, "read", tree.path(name), "write", tree.path(name))
	}
	for _, name := range tree.dirs {
		args = append(args, "read", tree.path(name), "write", tree.path(path.Join(name, newName)))
	}
	return args
}

// forSeeds runs test on a new tree for each seed.
func forSeeds(t *testing.T, usual string, test func(*randomTree)) {
	var first, last uint64
	_, err := fmt.Sscanf(cmp.Or(os.Getenv(seedsVar), usual), "%d-%d", &first, &last)
	must(t, err)
	for seed := first; seed <= last; seed++ {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			t.Parallel()
			test(&randomTree{world: newWorld(t), Rand: rand.New(rand.NewPCG(seed, 0))})
		})
	}
}

// compareWhy asks about each pair of an action and a path, and then tries them all in a sandbox.
func (tree *randomTree) compareWhy(settings string, attempts []string) {
	var answers []result
	for pair := range slices.Chunk(attempts, 2) {
		why := tree.sbx("why", "--settings", settings, pair[0], pair[1])
		answers = append(answers, why.want(why.code <= 1, "a verdict"))
	}
	run := tree.sbx(slices.Concat([]string{"run", "--settings", settings, "--", path.Join(scratch, "bin", "tests"), helperArg, "attempt"}, attempts)...).ok()
	outcomes := strings.Split(strings.TrimSpace(run.stdout), "\n")
	run.want(len(outcomes) == len(answers), "a line for each attempt")
	for i, why := range answers {
		if (why.code == 0) != (outcomes[i] == "ok") {
			tree.t.Errorf("%s %s: the kernel says %s, and sbx why says\n%s", attempts[2*i], attempts[2*i+1], outcomes[i], why.stdout)
		}
	}
	if tree.t.Failed() {
		tree.t.Logf("settings: %s\ntree: %s", settings, strings.Join(tree.log, "; "))
	}
}

func TestWhyAgreesWithTheKernel(t *testing.T) {
	forSeeds(t, "1-16", func(tree *randomTree) {
		tree.grow()
		tree.compareWhy(tree.settings(), tree.attempts())
	})
}
