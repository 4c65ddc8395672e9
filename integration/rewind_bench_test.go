package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"
)

// timed returns how long a program took, and its peak memory in MiB, which on
// Linux is never reported as less than that of the process that started it.
func (w *world) timed(name string, args ...string) (time.Duration, float64) {
	cmd := w.command(name, args...)
	began := time.Now()
	w.exec(cmd).ok()
	took := time.Since(began)
	peak := float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / (1 << 10)
	if runtime.GOOS == "darwin" {
		peak /= 1 << 10
	}
	return took, peak
}

func middle(times []time.Duration) float64 {
	slices.Sort(times)
	return float64(times[len(times)/2])
}

// BenchmarkCheckpoint compares a checkpoint of an unchanged repository with git status, in alternation.
func BenchmarkCheckpoint(b *testing.B) {
	for _, files := range []int{50_000, 500_000} {
		b.Run(fmt.Sprint(files), func(b *testing.B) {
			w := newWorld(b)
			// The history is one pack, as after a clone. Each step must end within the tests' patience.
			for from := 0; from < files; from += 50_000 {
				for i := from; i < from+50_000; i++ {
					w.write(fmt.Sprintf("p%d/d%d/file%d.txt", i/1000, i/20, i), fmt.Sprintln("content", i))
				}
				w.sh("git -c core.bigFileThreshold=1 add -A; git -c gc.auto=0 -c maintenance.auto=false commit -qm files").ok()
				w.sbx("checkpoint").ok()
			}
			w.sh("git repack -dq; sleep 1; git status; sbx checkpoint; sbx checkpoint").ok()
			var ours, gits []time.Duration
			var peak float64
			for b.Loop() {
				git, _ := w.timed("git", "status")
				took, memory := w.timed(sbxPath, "checkpoint")
				ours, gits, peak = append(ours, took), append(gits, git), max(peak, memory)
			}
			b.ReportMetric(middle(ours), "ns/op")
			b.ReportMetric(middle(ours)/float64(files), "ns/file")
			b.ReportMetric(middle(ours)/middle(gits), "x-git-status")
			b.ReportMetric(peak, "peak-MiB")
		})
	}
}

// BenchmarkFirstCheckpoint compares that of a 2 GB tree with copying it, both up to when the disk has the copy and without that.
func BenchmarkFirstCheckpoint(b *testing.B) {
	w := newWorld(b)
	random, content := rand.NewChaCha8([32]byte{}), make([]byte, 8<<20)
	for size, count := range map[int]int{8 << 20: 128, 256 << 10: 3072, 16 << 10: 16384} {
		for i := range count {
			_, _ = random.Read(content[:size])
			w.write(fmt.Sprintf("s%d/d%d/file%d", size, i/100, i), string(content[:size]))
		}
	}
	var ours, copies, synced []time.Duration
	for b.Loop() {
		w.sh("rm -rf ~/.local/state/sbx ~/copy; sync -f .").ok()
		copying, _ := w.timed("cp", "-a", ".", w.path("~/copy"))
		syncing, _ := w.timed("sync", "-f", ".")
		took, _ := w.timed(sbxPath, "checkpoint")
		ours, copies, synced = append(ours, took), append(copies, copying), append(synced, copying+syncing)
	}
	b.ReportMetric(middle(ours), "ns/op")
	b.ReportMetric(middle(ours)/middle(copies), "x-cp")
	b.ReportMetric(middle(ours)/middle(synced), "x-cp-and-sync")
}

// peakMemory records, compares and restores one file of that size.
func peakMemory(t testing.TB, mebibytes int) (peak float64) {
	w := newWorld(t)
	w.sh(fmt.Sprintf("yes | head -c %d > large; cksum large > ~/sum", mebibytes<<20)).ok()
	measure := func(args ...string) {
		_, memory := w.timed(sbxPath, args...)
		peak = max(peak, memory)
	}
	measure("checkpoint")
	must(t, os.Truncate(w.path("large"), int64(mebibytes)<<20-1))
	measure("diff")
	measure("rewind", "--yes")
	w.sh("cksum large | cmp - ~/sum").ok()
	return peak
}

// BenchmarkCheckpointMemory compares the peak memory for a file of 1 GiB with that for one of 8 MiB.
func BenchmarkCheckpointMemory(b *testing.B) {
	for b.Loop() {
		small, large := peakMemory(b, 8), peakMemory(b, 1024)
		b.ReportMetric(large, "peak-MiB")
		b.ReportMetric(large/small, "x-small-file")
	}
}
