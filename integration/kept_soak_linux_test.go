package integration

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// A footprint is what a kept sandbox uses, in its keeper and all beneath that.
type footprint struct{ processes, descriptors, threads, mounts, stateBytes, kilobytes int }

func (w *world) footprint() (f footprint) {
	keeper := strconv.Itoa(w.ps()[0].PID)
	field := func(file, label string) (n int) {
		data, _ := os.ReadFile(file)
		_, after, _ := strings.Cut(string(data), label)
		_, _ = fmt.Sscan(after, &n)
		return n
	}
	for _, proc := range append(descendants(keeper), "/proc/"+keeper) {
		// Only root can list init's descriptors, but the size of the directory counts them.
		info, err := os.Stat(proc + "/fd")
		must(w.t, err)
		mounts, _ := os.ReadFile(proc + "/mountinfo")
		f.processes, f.descriptors, f.mounts = f.processes+1, f.descriptors+int(info.Size()), f.mounts+strings.Count(string(mounts), "\n")
		f.threads, f.kilobytes = f.threads+field(proc+"/status", "Threads:"), f.kilobytes+field(proc+"/status", "RssAnon:")
	}
	must(w.t, filepath.Walk(w.path("~/.local/state/sbx"), func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Name() == "refusals" { // which grows to a bound of its own
			return filepath.SkipDir
		} else if err == nil && info.Mode().IsRegular() {
			f.stateBytes += 1 + int(info.Size())
		}
		return nil
	}))
	return f
}

func TestSoakKept(t *testing.T) {
	needNetwork(t)
	w := newWorld(t).stopKeptAtEnd()
	site := serveHTTP(t, "allowed.test", nil)
	w.ownSettings(`"network": {"allowedDomains": ["allowed.test"]}`)
	_, answers := w.serveInside(insidePort())
	w.awaitInside(answers)
	makeDir := "git init -q "
	if !host.gate { // where a new repository ends what is running
		makeDir = "mkdir "
	}
	round := func(commands int) {
		var lanes sync.WaitGroup
		for lane := range 3 {
			lanes.Go(func() {
				for i := lane; i < commands; i += 3 {
					switch repo := fmt.Sprint("repo", i); i % 20 {
					case 0:
						w.kept(answers + "; curl -fsS " + site.url).ok()
					case 1:
						w.kept(fmt.Sprintf("touch ~/refused%d || curl -fs http://host%[1]d.test", i)).fails()
					case 2:
						w.kept(makeDir + repo).ok()
						w.kept("rm -rf " + repo).ok()
					case 3:
						w.kept("sleep 0.01 >/dev/null 2>&1 &").ok()
					case 4:
						killed := w.start("echo ready; sleep 300", keep...)
						_ = killed.Process.Kill()
						killed.finish()
					case 5:
						w.sbx("run", "--keep", "w", "--", "no-such-program").exit(127)
					case 6:
						w.sh("ulimit -Sc 1; sbx run --keep w --timeout 60 -- cat < server.pl").ok()
					default:
						w.kept("echo x > file").ok()
					}
				}
			})
		}
		lanes.Wait()
		w.kept("true").ok()
	}
	round(soakSize(60, 1000))
	eventually(t, "only the server is left", func() bool { return len(w.ps()[0].Processes) == 1 })
	before := w.footprint()
	round(soakSize(200, 10000))
	// Go keeps the threads and memory of its busiest moment, and a gate's worker keeps a few files of its last callers.
	const mostWorkers, filesOfAWorker = 8, 11
	var after footprint
	defer func() { t.Logf("before %+v, after %+v", before, after) }()
	eventually(t, "nothing has grown", func() bool {
		after = w.footprint()
		return after.processes <= before.processes && after.mounts <= before.mounts && after.stateBytes <= before.stateBytes &&
			after.descriptors <= before.descriptors+mostWorkers*filesOfAWorker && after.threads <= before.threads+12 && (after.kilobytes <= before.kilobytes+8<<10 || os.Getenv("SBX_TEST_RACE") != "")
	})
}

// keptMegabytes is the memory of a kept sandbox and of the holder of its layers, with each shared page counted once.
func (w *world) keptMegabytes() (total float64) {
	keeper := strconv.Itoa(w.ps()[0].PID)
	for _, proc := range slices.Concat(descendants(keeper), marked("--sbx-layers\x00"+w.home), []string{"/proc/" + keeper}) {
		data, err := os.ReadFile(proc + "/smaps_rollup")
		must(w.t, err)
		_, after, _ := strings.Cut(string(data), "Pss:")
		var kilobytes float64
		_, _ = fmt.Sscan(after, &kilobytes)
		total += kilobytes * 1024 / 1e6
	}
	return total
}

func BenchmarkKept(b *testing.B) {
	starts := func(w *world, rounds int, subjects ...subject) func(*testing.B) {
		return func(b *testing.B) {
			compare(b, rounds, append([]subject{{"bwrap", bareBwrap}}, subjects...), func(s subject) float64 { return w.seconds(w.under(s, "true")) })
		}
	}
	kept := subject{"kept", []string{sbxPath, "run", "--keep", "w", "--"}}
	w := newWorld(b).stopKeptAtEnd()
	b.Run("empty", starts(w, 500, kept))
	b.Run("memory", func(b *testing.B) {
		for b.Loop() {
			w.seconds(w.under(kept, "true"))
			time.Sleep(3 * time.Second) // it is to be at rest
			b.ReportMetric(w.keptMegabytes(), "MB")
		}
		b.ReportMetric(0, "ns/op")
	})
	hooked := func(b *testing.B, w *world) {
		compare(b, 200, []subject{{"bwrap", bareBwrap}, {name: "hook+command"}}, func(s subject) float64 {
			if s.prefix != nil {
				return w.seconds(w.under(s, "true"))
			}
			hook, command := w.command(sbxPath, sbxPath+" hook claude || exit 2"), w.command(sbxPath, w.claudeLine("true"))
			hook.Stdin = strings.NewReader(`{"session_id": "one", "cwd": "` + w.project + `", "tool_name": "Bash", "tool_input": {"command": "true"}}`)
			return w.seconds(hook) + w.seconds(command)
		})
	}
	b.Run("hook", func(b *testing.B) { hooked(b, shellWorld(b, "{}").stopKeptAtEnd()) })
	b.Run("hook-in-project", func(b *testing.B) { hooked(b, shellWorld(b, "{}").withProject().stopKeptAtEnd()) })
	w.serveInside(insidePort())
	b.Run("server", starts(w, 300, kept))
	for i := range 5000 {
		w.write(fmt.Sprintf("packages/p%d/src/file%d.ts", i/100, i), "")
	}
	w.sh("git add -A").ok()
	b.Run("project", starts(w, 300, kept))
	w.write("~/.claude/settings.json", `{"permissions": {"deny": ["Bash(git push *)", "Read(.env)"]}}`)
	b.Run("rules", starts(w, 100, kept))
}
