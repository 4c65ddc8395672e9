package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func init() {
	// "gated-calls" prints the time that a mix of changes takes, without that of the start.
	helpers["gated-calls"] = func([]string) error {
		const dir = "src/components/widgets/"
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		began := time.Now()
		for i := range 500 {
			name := fmt.Sprintf("%sbutton-%d", dir, i)
			if err := errors.Join(
				os.Mkdir(name, 0o755), os.WriteFile(name+"/index.test.tsx", nil, 0o644), os.Symlink("index.test.tsx", name+"/link"),
				os.Rename(name, name+".old"), os.Remove(name+".old/link"), os.Remove(name+".old/index.test.tsx"), os.Remove(name+".old"),
			); err != nil {
				return err
			}
		}
		fmt.Println(time.Since(began).Seconds())
		return nil
	}
}

// BenchmarkGatedCallWithGlobs compares the gate's calls under 10,000 globs of every shape with those under none.
func BenchmarkGatedCallWithGlobs(b *testing.B) {
	w, rng := newWorld(b), rand.New(rand.NewPCG(1, 2))
	shapes := []string{"**/*.%s", "**/%s", "**/%s*", "**/*%s*", "%s/**/*.key", "src/*/%s/**/*.json", "**/*ts/%s.?", "**/button-*-%s", "**/[a-z]%s[0-9]"}
	var globs []string
	for i := range 10_000 {
		word := make([]byte, 6+rng.IntN(6))
		for i := range word {
			word[i] = byte('a' + rng.IntN(26))
		}
		globs = append(globs, fmt.Sprintf(shapes[i%len(shapes)], word))
	}
	subjects := []subject{{"none", sbxRun()}}
	list, err := json.Marshal(globs)
	must(b, err)
	for _, key := range []string{"denyWrite", "denyRead"} {
		file := w.write(key+".json", fmt.Sprintf(`{"sandbox": {"filesystem": {%q: %s}}}`, key, list))
		subjects = append(subjects, subject{key, sbxRun("--settings", file)})
	}
	compare(b, 9, subjects, func(s subject) float64 {
		return w.number(w.under(s, "sh", "-c", `"$HELPER" `+helperArg+" gated-calls"))
	})
}

// BenchmarkWideGlob compares the processor time of a command under a glob that covers 80,000 directories with that under none.
func BenchmarkWideGlob(b *testing.B) {
	tree := newWorld(b)
	for i := range 80_000 {
		must(b, os.MkdirAll(tree.path(fmt.Sprintf("%d/%d/%d/%d", i/4000, i/200, i/10, i)), 0o755))
	}
	worlds := map[string]*world{"none": newWorld(b).stopKeptAtEnd(), "glob": newWorld(b).stopKeptAtEnd()}
	worlds["glob"].write("~/.claude/settings.json", denying("Read(/"+tree.project+"/**/*.p12)"))
	for _, w := range worlds {
		w.kept("true").ok()
	}
	// That of the client and all that it waits for, and of the process that watches for it. A kept sandbox's init does not search.
	spent := func(flags []string, between func(int)) func(subject) float64 {
		return func(s subject) (seconds float64) {
			w := worlds[s.name]
			watchers := w.searchers()
			if flags != nil {
				watchers = []int{w.ps()[0].PID}
			}
			for _, pid := range watchers {
				seconds -= processorSeconds(b, pid)
			}
			for i := range 5 {
				between(i)
				cmd := w.command(sbxPath, append(append([]string{"run"}, flags...), "--", "true")...)
				w.exec(cmd).ok()
				seconds += (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
			}
			for _, pid := range watchers {
				seconds += processorSeconds(b, pid)
			}
			return seconds / 5
		}
	}
	subjects := []subject{{name: "none"}, {name: "glob"}}
	churn := func(round int) {
		for i := range 10 { // directories that change before each command
			log := fmt.Sprintf("%d/%d/%d.log", i, i*20, round)
			_ = os.Remove(tree.path(log))
			tree.write(log, strconv.Itoa(round))
		}
	}
	b.Run("kept", func(b *testing.B) { compare(b, 30, subjects, spent(keep, func(int) {})) })
	b.Run("kept-churn", func(b *testing.B) { compare(b, 30, subjects, spent(keep, churn)) })
	for _, w := range worlds {
		w.sbx("stop", "--all").ok() // which frees its marks
		w.run("true").ok()
	}
	b.Run("one-shot", func(b *testing.B) { compare(b, 30, subjects, spent(nil, func(int) {})) })
	b.Run("one-shot-churn", func(b *testing.B) { compare(b, 30, subjects, spent(nil, churn)) })
	b.Run("one-shot-first", func(b *testing.B) {
		compare(b, 3, subjects, func(s subject) float64 {
			w := worlds[s.name]
			w.dismissSearchers()
			cmd := w.command(sbxPath, "run", "--", "true")
			w.exec(cmd).ok()
			return (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
		})
	})
}

// processorSeconds reads a process's CPU-time clock, whose ID is as clock_getcpuclockid gives it.
func processorSeconds(b *testing.B, pid int) float64 {
	var spent unix.Timespec
	must(b, unix.ClockGettime(int32(^pid<<3|2), &spent))
	return time.Duration(spent.Nano()).Seconds()
}
