package integration

import (
	"fmt"
	"os"
	"testing"
)

// A process outside may still be running a script, or a library, that has been replaced.
func TestBareRemovedFileStaysReadOnly(t *testing.T) {
	w := newBareWorld(t)
	changes := []string{
		`open(again, "w").write("changed")`, `os.open(again, os.O_TRUNC)`, `os.truncate(again, 0)`, `os.chmod(fd, 0o666)`, `os.chmod(again, 0o666)`, `os.utime(fd, (1, 2))`,
	}
	try := func(name string, flags []string) (result, *os.File) {
		held, err := os.Open(w.write(name, "text"))
		must(t, err)
		t.Cleanup(func() { held.Close() })
		open := fmt.Sprintf(`fd = os.open(%q, 0); again = "/proc/self/fd/%%d" %% fd; print("ready", flush=True); input()`, held.Name())
		j := w.startCommand(w.under(subject{prefix: inside(flags...)}, append([]string{"python3", "-c", tries, open}, changes...)...))
		must(t, os.Remove(held.Name()))
		fmt.Fprintln(j.stdin)
		return j.finish().ok(), held
	}
	w.eachSandbox(func(flags ...string) {
		r, _ := try("own", flags)
		r.lacks("EROFS").lacks("EACCES")
		r, held := try("~/script", flags)
		info, err := held.Stat()
		must(t, err)
		r.want(info.Size() == 4 && info.Mode() == 0o644 && info.ModTime().Unix() > 2, "the file as it was")
		w.try(inside(flags...), "ok", `fd = os.memfd_create("x"); again = "/proc/self/fd/%d" % fd`, changes[0], changes[2], changes[3])
	})
}

// The layers of an overlay repeat their inode numbers within one mount, as the subvolumes of btrfs do.
func TestBareTellsFilesWithOneInodeNumberApart(t *testing.T) {
	w := newBareWorld(t)
	if host.bare {
		t.Skip("this kind of host cannot mount the overlay")
	}
	w.write("try.sh", `
		mkdir ~/a ~/b ~/both; mount -t tmpfs a ~/a; mount -t tmpfs b ~/b; echo open > ~/a/open; echo SECRET > ~/b/hidden
		mount -t overlay -o lowerdir=$HOME/a:$HOME/b,xino=off both ~/both
		test $(stat -c %i ~/both/open) = $(stat -c %i ~/both/hidden)
		sbx run --deny-read ~/both/hidden -c 'exec 3<~/both/open; cat ~/both/open; cat ~/both/hidden || echo refused'
		sbx run --deny-read ~/both/hidden -c 'wc -c /dev/stdin' < ~/both/hidden`)
	w.sh("unshare -Urm sh -e try.sh").ok().out("open\nrefused\n7 ").lacks("SECRET")
}

// From its fork to its exec, a command shares init's memory. Its command line shows that, and root could open the rest.
func TestBareNewCommandDoesNotShowInit(t *testing.T) {
	w := newBareWorld(t)
	w.write("watch.py", `
import select
print("ready", flush=True)
seen = 0
while not select.select([0], [], [], 0)[0]:
    try:
        last = int(open("/proc/loadavg").read().split()[-1])
        if "--sbx-bare-init" in open("/proc/%d/cmdline" % last).read(): print("init's")
        seen += 1
    except OSError: pass
print("saw commands" if seen else "saw none")
`)
	t.Cleanup(func() { w.sbx("stop", "bare") })
	j := w.start("exec python3 watch.py", "--keep", "bare")
	w.sh("for i in $(seq 100); do sbx run --keep bare -- sleep 0.001; done").ok()
	j.finish().ok().out("saw commands").lacks("init's")
}
