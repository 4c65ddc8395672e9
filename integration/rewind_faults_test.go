package integration

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// fill gives the project files whose contents no other version has.
func (w *world) fill(version string, files int) {
	for i := range files {
		w.write(fmt.Sprintf("d%d/f%d", i%7, i), strings.Repeat(fmt.Sprintln(version, i), 200))
	}
}

// objectOf returns where the store keeps a content.
func (w *world) objectOf(content string) string {
	w.t.Helper()
	name := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
	return w.storeFile("objects/" + name[:2] + "/" + name[2:])
}

func (w *world) storeFile(name string) string {
	w.t.Helper()
	found, _ := filepath.Glob(w.path(storeDir + "/*/" + name))
	if len(found) != 1 {
		w.t.Fatalf("the store has %q for %s", found, name)
	}
	return found[0]
}

// killSweep runs sbx again and again, and kills it a little later each time,
// until it has been killed often and has also got to the end.
func (w *world) killSweep(args []string, prepare func(round int), check func()) {
	const steps = 12
	prepare(0)
	began := time.Now()
	w.sbx(args...).ok()
	step := time.Since(began) / steps
	for round, kills, wait := 1, 0, step; ; round++ {
		prepare(round)
		cmd := w.command(sbxPath, args...)
		must(w.t, cmd.Start())
		timer := time.AfterFunc(wait, func() { _ = cmd.Process.Kill() })
		err := cmd.Wait()
		timer.Stop()
		switch {
		case err == nil && kills >= steps/2:
			return
		case err == nil:
			step /= 2
			wait = step
		case cmd.ProcessState.Exited():
			w.t.Fatalf("%q: %v", args, err)
		default:
			if kills++; kills%steps == 0 {
				step *= 2
			}
			wait += step
			check()
		}
	}
}

func TestCheckpointKilled(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.fill("first", 40)
	first := w.picture()
	w.sbx("checkpoint").ok()
	var present picture
	w.killSweep([]string{"checkpoint"}, func(round int) {
		w.fill(strconv.Itoa(round), 25)
		present = w.picture()
	}, func() {
		w.picture().mustBe(t, present)
		w.sbx("checkpoint", "verify").ok()
	})
	w.sbx("rewind", "--yes", "1").ok()
	w.picture().mustBe(t, first)
}

func TestCheckpointPruneKilled(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var kept picture
	w.killSweep([]string{"checkpoint", "prune", "--keep", "1"}, func(round int) {
		w.fill(strconv.Itoa(round), 25)
		kept = w.picture()
		w.sbx("checkpoint").ok()
	}, func() {
		w.sh("rm -r d?").ok() // or verify would mend the store from them
		w.sbx("checkpoint", "verify").ok()
		w.sbx("rewind", "--yes").ok()
		w.picture().mustBe(t, kept)
	})
}

func TestRewindKilled(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.fill("good", 100)
	good := w.picture()
	w.sbx("checkpoint").ok()
	w.fill("bad", 70)
	w.sh("mv d1 moved; rm -r d2; ln -s d3 d2; chmod 500 d4").ok()
	bad := w.picture()
	w.sbx("checkpoint").ok()
	halfway := 0
	for halfway == 0 {
		w.killSweep([]string{"rewind", "--yes", "1"}, func(int) { w.sbx("rewind", "--yes", "2").ok() }, func() {
			again := []string{"rewind", "--yes", "1"}
			if now := w.picture(); !maps.Equal(now, good) && !maps.Equal(now, bad) {
				halfway++
				again = again[:2]
			}
			w.sbx(again...).ok()
			w.picture().mustBe(t, good)
			w.sbx("rewind", "--yes").ok()
			w.picture().mustBe(t, bad)
		})
	}
}

func TestRewindWithADamagedObject(t *testing.T) {
	for name, damage := range map[string]func(path string) error{
		"missing":   os.Remove,
		"truncated": func(path string) error { return os.Truncate(path, 2) },
		"altered":   func(path string) error { return os.WriteFile(path, []byte("old?"), 0) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.sh("printf old1 > a; printf old2 > b; sleep 0.05; sbx checkpoint; printf new1 > a; printf new2 > b; sleep 0.05; sbx checkpoint").ok()
			// The first is needed to go back. The second is the only other copy of a file that will be overwritten.
			must(t, damage(w.objectOf("old1")))
			must(t, damage(w.objectOf("new2")))
			w.sbx("rewind", "--yes", "1").exit(125).says("left a as it is: its copy in the store is damaged")
			w.sh("cat a b; ls -A").ok().out("new1old2.git\na\nb\n")
			w.sbx("diff", "1").exit(125).says("cannot compare a: its copy in the store is damaged")
			w.sbx("checkpoint", "prune").ok()
			w.sbx("checkpoint", "verify").exit(1).out("Checkpoint 1 is damaged").lacks("Checkpoint 2")
			w.sbx("rewind", "--yes").ok()
			w.mustHold("b", "new2")

			w.write("a", "old1")
			w.sbx("checkpoint", "verify").ok()
		})
	}
}

// Whichever file of the store is spoilt, a rewind is right or says why not, and can be undone.
func TestRewindWithAnyFileOfTheStoreDamaged(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("rm -r .git; mkdir d; echo 1 > d/f; echo 1 > g").ok()
	first := w.picture()
	w.sh("sbx checkpoint; echo 2 > d/f; echo 2 > d/new; sleep 0.05; sbx checkpoint; cp -R ~/.local ~/pristine").ok()
	second := w.picture()
	for _, file := range slices.Sorted(maps.Keys(depict(t, w.path(storeDir)))) {
		if info, err := os.Stat(w.path("~/pristine/state/sbx/checkpoints/" + file)); err != nil || info.IsDir() || file == "format" {
			continue
		}
		w.sh("sleep 0.03; rm -r ~/.local; cp -R ~/pristine ~/.local; sbx checkpoint prune").ok()
		w.write(storeDir+"/"+file, "spoilt")
		if r := w.sbx("rewind", "--yes", "1"); r.code == 0 {
			w.picture().mustBe(t, first)
		} else {
			r.exit(125).says("damaged")
		}
		if !maps.Equal(w.picture(), second) {
			w.sbx("rewind", "--yes").ok()
		}
		w.picture().mustBe(t, second)
		w.sbx("checkpoint", "list").ok()
	}
}

func TestCheckpointsAtTheSameTime(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.fill("shared", 20)
	var all sync.WaitGroup
	results := make([]result, 16)
	for i := range results {
		all.Go(func() {
			results[i] = w.sh(fmt.Sprintf("echo %d > own%[1]d; sbx checkpoint -m own%[1]d; sbx checkpoint prune; sbx diff --stat", i))
		})
	}
	all.Wait()
	ids := map[string]int{}
	for i, r := range results {
		ids[regexp.MustCompile(`checkpoint (\d+):`).FindStringSubmatch(r.ok().stdout)[1]] = i
	}
	if len(ids) != len(results) {
		t.Fatalf("the IDs are %v", ids)
	}
	w.sh("rm -r d? own*").ok()
	w.sbx("checkpoint", "verify").ok()
	for id, i := range ids {
		name := fmt.Sprint("own", i)
		w.sbx("rewind", "--yes", id, "--", name).ok()
		w.mustHold(name, fmt.Sprintln(i))
	}
}

func TestCheckpointWhileFilesChange(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("still", "still")
	busy := w.command("sh", "-c", `while [ ! -e ~/stop ]; do
		mkdir -p d/e; echo x > d/e/f; head -c 300000 /dev/urandom > big; rm -r d; ln -s ~ d; rm d; mkfifo d; rm d; echo x > d; rm d; done`)
	must(t, busy.Start())
	for range 15 {
		w.sbx("checkpoint").ok()
	}
	w.write("~/stop", "")
	must(t, busy.Wait())
	w.sbx("checkpoint").ok()
	last := w.picture()
	w.sh("rm big still").ok()
	w.sbx("checkpoint", "verify").ok()
	w.sbx("rewind", "--yes", "16").ok()
	w.picture().mustBe(t, last)
}
