package integration

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A picture maps each path in a tree to all that a rewind must bring back.
type picture map[string]string

// depict lends itself the permissions that it needs, and gives them back.
func depict(t testing.TB, root string) picture {
	t.Helper()
	p := picture{}
	var visit func(rel string)
	visit = func(rel string) {
		path := filepath.Join(root, rel)
		info, err := os.Lstat(path)
		must(t, err)
		mode := info.Mode()
		p[rel] = mode.String()
		if mode.IsDir() && mode&0o500 != 0o500 || mode.IsRegular() && mode&0o400 == 0 {
			must(t, os.Chmod(path, mode|0o500))
			defer func() { must(t, os.Chmod(path, mode)) }()
		}
		switch mode.Type() {
		case fs.ModeSymlink:
			target, err := os.Readlink(path)
			must(t, err)
			p[rel] = "-> " + target
		case fs.ModeDir:
			entries, err := os.ReadDir(path)
			must(t, err)
			for _, e := range entries {
				visit(filepath.Join(rel, e.Name()))
			}
		case 0:
			data, err := os.ReadFile(path)
			must(t, err)
			p[rel] += fmt.Sprintf(" %x", sha256.Sum256(data))
		}
	}
	visit(".")
	return p
}

func (w *world) picture() picture { w.t.Helper(); return depict(w.t, w.project) }

func (p picture) mustBe(t testing.TB, want picture) {
	t.Helper()
	all := maps.Clone(p)
	maps.Copy(all, want)
	for _, path := range slices.Sorted(maps.Keys(all)) {
		if p[path] != want[path] {
			t.Fatalf("%q is %q, want %q", path, p[path], want[path])
		}
	}
}

// A vandal changes a tree at random. What the system refuses is simply not done.
type vandal struct {
	*rand.Rand
	root, outside string
}

func (v *vandal) name() string {
	names := []string{"a", "b", "c", ".env", "a b", "-rf", "new\nline", "\x1b[2J", `q"\`, "é", "*", strings.Repeat("n", 255)}
	if runtime.GOOS == "linux" {
		names = append(names, "\xff\xfe", "A")
	}
	return pickOne(v.Rand, names...)
}

// paths lists the tree, and crosses no link.
func (v *vandal) paths() (all, dirs []string) {
	_ = filepath.WalkDir(v.root, func(path string, e fs.DirEntry, _ error) error {
		if all = append(all, path); e.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	return all, dirs
}

func (v *vandal) content() []byte {
	data := make([]byte, pickOne(v.Rand, 0, 1, 30, 30, 5000, 600_000))
	for range min(len(data), 20) {
		data[v.IntN(len(data))] = byte(v.Uint32())
	}
	return data
}

func (v *vandal) create(path string) {
	switch v.IntN(10) {
	case 0:
		_ = os.Symlink(pickOne(v.Rand, v.outside, v.outside+"/a", "..", "a", "missing"), path)
	case 1:
		if runtime.GOOS == "linux" {
			_ = syscall.Mkfifo(path, 0o640)
		}
	case 2, 3, 4:
		_ = os.Mkdir(path, 0o755)
	default:
		if f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644); err == nil {
			_, _ = f.Write(v.content())
			f.Close()
		}
	}
}

func (v *vandal) strike(times int) {
	for range times {
		all, dirs := v.paths()
		victim, fresh := pickOne(v.Rand, all...), filepath.Join(pickOne(v.Rand, dirs...), v.name())
		info, err := os.Lstat(victim)
		if err != nil || victim == v.root {
			v.create(fresh)
			continue
		}
		switch v.IntN(14) {
		case 0:
			_ = os.RemoveAll(victim)
		case 1, 2:
			_ = os.RemoveAll(victim)
			v.create(victim)
		case 3:
			_ = os.Rename(victim, fresh)
		case 4:
			if info.Mode().IsRegular() {
				_ = os.Link(victim, fresh)
			}
		case 5, 6:
			if info.Mode().Type() != fs.ModeSymlink {
				_ = os.Chmod(victim, pickOne[fs.FileMode](v.Rand, 0, 0o200, 0o444, 0o555, 0o600, 0o777, 0o755|fs.ModeSetuid))
			}
		case 7, 8: // the size and the mtime stay
			if !info.Mode().IsRegular() || info.Size() == 0 {
				break
			}
			if f, err := os.OpenFile(victim, os.O_WRONLY, 0); err == nil {
				_, _ = f.WriteAt([]byte{byte(v.Uint32())}, v.Int64N(info.Size()))
				f.Close()
				_ = os.Chtimes(victim, time.Time{}, info.ModTime())
			}
		default:
			v.create(fresh)
		}
	}
}

func TestRewindUndoesRandomChanges(t *testing.T) {
	var first, last uint64
	_, err := fmt.Sscanf(cmp.Or(os.Getenv(seedsVar), "1-16"), "%d-%d", &first, &last)
	must(t, err)
	for seed := first; seed <= last; seed++ {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			must(t, os.RemoveAll(w.path(".git")))
			v := &vandal{rand.New(rand.NewPCG(seed, 9)), w.project, filepath.Dir(w.write("~/outside/a", "not yours"))}
			outside := depict(t, v.outside)

			var states []picture
			for range 3 {
				v.strike(40)
				states = append(states, w.picture())
				if v.IntN(2) == 0 {
					time.Sleep(30 * time.Millisecond) // old enough for the cache
				}
				w.sbx("checkpoint").ok()
			}
			v.strike(40)
			last := w.picture()
			w.sbx("diff").ok()
			w.picture().mustBe(t, last)

			w.sbx("rewind", "--yes").ok()
			w.picture().mustBe(t, states[2])
			w.sbx("rewind", "--yes").ok()
			w.picture().mustBe(t, last)

			w.sbx("checkpoint", "prune").ok()
			for _, i := range v.Perm(len(states)) {
				id := strconv.Itoa(i + 1)
				w.sbx("rewind", "--yes", id).ok()
				w.picture().mustBe(t, states[i])
				r := w.sbx("diff", id).ok()
				r.want(r.stdout == "", "no difference")
			}
			depict(t, v.outside).mustBe(t, outside)
		})
	}
}
