package integration

import (
	"io"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// BenchmarkTerminal compares 2 million lines to a terminal that takes them as fast as it can, in alternation.
func BenchmarkTerminal(b *testing.B) {
	w := newWorld(b)
	show := func(args ...string) (took time.Duration, size int64) {
		master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
		must(b, err)
		defer master.Close()
		must(b, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
		number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
		must(b, err)
		tty, err := os.OpenFile("/dev/pts/"+strconv.Itoa(number), os.O_RDWR|unix.O_NOCTTY, 0)
		must(b, err)
		cmd, began := w.command(args[0], args[1:]...), time.Now()
		cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = tty, tty, tty, &syscall.SysProcAttr{Setsid: true, Setctty: true}
		must(b, cmd.Start())
		tty.Close()
		size, _ = io.Copy(io.Discard, master) // it ends with EIO
		must(b, cmd.Wait())
		return time.Since(began), size
	}
	var native, ours []time.Duration
	for b.Loop() {
		for range 5 {
			outside, want := show("seq", "2000000")
			inside, got := show(sbxPath, "run", "--", "seq", "2000000")
			if native, ours = append(native, outside), append(ours, inside); got != want {
				b.Fatalf("%d bytes arrived, and %d natively", got, want)
			}
		}
	}
	b.ReportMetric(middle(ours), "ns/op")
	b.ReportMetric(middle(ours)/middle(native), "x-native")
}
