package overlay

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/fspath"
	"sbx/internal/layer"
	"sbx/internal/linux/resident"
	"sbx/internal/nofollow"
	"sbx/internal/proc"
)

// Capabilities are what the holder needs in its own namespaces. The kernel copies files up with them.
var Capabilities = []string{"CAP_SYS_ADMIN", "CAP_DAC_OVERRIDE", "CAP_FOWNER"}

const (
	// linger spares the next command the holder's start.
	linger = 30 * time.Second
	// tick is how often the temporary directories are refreshed while a sandbox has them, and cacheTicks how many make a cache's turn.
	tick       = 200 * time.Millisecond
	cacheTicks = 10
)

func init() { backend.RoleLayers.Serve(2, hold) }

// A holder has the mounts of one workspace.
type holder struct {
	dir string
	// sockets is the directory at socketsPath, which has the holder's socket.
	sockets     int
	socketsPath string
	// shelf is a tmpfs over that, on which the mounts stand, since only an attached one can be copied. It is -1 if nothing may be mounted.
	shelf int

	mu sync.Mutex
	// current has the latest mount of each layer, by path. all has those too whose directories have been replaced.
	current map[string]*mount
	all     []*mount
	// failed spares each start an attempt, of which the kernel would log each one.
	failed  map[nofollow.FileID]failure
	clients int
	left    time.Time
}

type failure struct {
	err error
	at  time.Time
}

// hold is the holder's whole life. Its arguments are the workspace's [layer.Dir] and the path of its socket.
func hold(args []string) error {
	dir, socket := args[0], args[1]
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), 8)) // each refresh of an overlay holds one while it waits in the kernel
	debug.SetGCPercent(25)                            // it has next to nothing to keep, and would otherwise hold 4 MB of garbage
	listener, err := resident.Inherit(socket, 0)
	if err != nil {
		return err
	}
	h := &holder{dir: dir, sockets: listener.Dir, socketsPath: fspath.RealPath(filepath.Dir(socket)), shelf: -1, current: map[string]*mount{}, failed: map[nofollow.FileID]failure{}, left: time.Now()}
	if unix.Mount("sbx", filepath.Dir(socket), "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=700") == nil {
		if h.shelf, err = unix.Open(filepath.Dir(socket), unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
			return err
		}
	}
	for ticks, next := 0, time.Now().Add(tick); ; {
		if channel := listener.Accept(time.Until(next), isOutside); channel != nil {
			h.count(1)
			go h.serve(channel)
		}
		if time.Until(next) > time.Millisecond {
			continue
		}
		ticks, next = ticks+1, time.Now().Add(tick)
		if !h.tick(ticks%cacheTicks == 0, listener.IsReachable) {
			break
		}
	}
	h.mu.Lock()
	for _, m := range h.all {
		m.withdraw()
	}
	listener.Close() // before the mounts go, which waits for the disk
	for _, m := range h.all {
		m.removeScratch()
	}
	return nil
}

// tick reports whether the holder should go on.
func (h *holder) tick(caches bool, reachable func() bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, m := range h.current {
		for _, m := range append(m.parts.overlays(), m) {
			h.surveyInTurn(m)
		}
	}
	if h.clients == 0 {
		return time.Since(h.left) < linger && reachable() && nofollow.IDAt(unix.AT_FDCWD, h.dir) != nofollow.FileID{}
	}
	for _, m := range h.all {
		if caches || m.kind == layer.Temp && (m.follower == nil || time.Now().After(m.nextSurvey)) {
			m.refresh()
		}
	}
	return true
}

// isOutside reports whether a client is in no sandbox: a mount would show a command what its rules hide.
func isOutside(pid int) bool {
	// Process 0 is one in a PID namespace that is not beneath this one, as every sandbox's is.
	return pid == 0 || pidDepth(fmt.Sprint(pid)) == pidDepth("self")
}

// pidDepth returns how many PID namespaces a process has a number in, or 0.
func pidDepth(pid string) int {
	status, _ := os.ReadFile("/proc/" + pid + "/status") // it may have gone
	_, line, _ := bytes.Cut(status, []byte("\nNSpid:"))
	line, _, _ = bytes.Cut(line, []byte("\n"))
	return len(bytes.Fields(line))
}

func (h *holder) count(change int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.clients, h.left = h.clients+change, time.Now()
}

func (h *holder) serve(channel *backend.Channel) {
	defer h.count(-1)
	defer channel.Close()
	var undo []func()
	for {
		r, _, err := backend.Receive[request](channel)
		if err != nil {
			break
		}
		answer, fds := h.answer(r, &undo)
		_ = backend.Send(channel, answer, fds...) // if the client has gone, Receive says so
		closeAll(fds)
		proc.Worked()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, step := range undo {
		step()
	}
}

// answer adds to undo what must be done once the client has gone.
func (h *holder) answer(r request, undo *[]func()) (answer reply, fds []int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if answer.Incapable = h.shelf < 0; len(r.Wants) == 0 {
		for _, m := range h.all {
			for _, path := range r.Veiled {
				if m.kind == layer.Cache && fspath.Within(fspath.Parent(path), m.path) {
					_ = m.hide(path, undo) // it fails beneath another veil, which does as well
				}
			}
		}
		refreshAll(h.all...)
		for _, m := range h.all {
			m.reopen()
		}
		return answer, nil
	}
	dir, dirErr := nofollow.OpenPath(unix.AT_FDCWD, h.dir, unix.O_PATH|unix.O_DIRECTORY)
	defer unix.Close(dir)
	for _, w := range r.Wants {
		fd, err := -1, dirErr
		if err == nil {
			fd, err = h.lend(dir, w, undo)
		}
		if err != nil {
			answer.Outcomes = append(answer.Outcomes, outcome{Error: err.Error()})
		} else if answer.Outcomes = append(answer.Outcomes, outcome{Linked: h.current[w.Path].follower != nil}); fd >= 0 {
			fds = append(fds, fd)
		}
	}
	return answer, fds
}

// lend returns a copy of a layer's mount, which is ready for the client's own mounts. Without capabilities there is none.
func (h *holder) lend(dir int, w want, undo *[]func()) (fd int, err error) {
	m := h.current[w.Path]
	if m == nil || m.lower != w.Lower || m.upper != nofollow.IDAt(dir, w.Name) {
		if last := h.failed[w.Lower]; time.Since(last.at) < linger {
			return -1, last.err
		} else if m, err = h.newMount(dir, w); err != nil {
			h.failed[w.Lower] = failure{err, time.Now()}
			return -1, err
		}
		h.current[w.Path], h.all = m, append(h.all, m)
	}
	if m.follower != nil {
		l := layer.Layer{Path: w.Path, Kind: w.Kind, Real: w.Real, Veiled: w.Veiled, Masked: w.Masked}.AsLinked()
		w.Real, w.Veiled, w.Masked = l.Real, l.Veiled, l.Masked
		*undo = append(*undo, m.followLinks) // a last look, to know the gate's copies before the host changes their originals
	}
	for _, path := range w.Masked {
		name, _, _ := strings.Cut(path[len(w.Path)+1:], "/")
		m.masked[name] = true
	}
	for _, path := range w.Veiled {
		if err := m.hide(path, undo); err != nil {
			return -1, err
		}
	}
	for _, path := range slices.Concat(w.Real, w.Masked) {
		m.needed[path]++
		*undo = append(*undo, func() { m.release(path) })
	}
	m.users++
	*undo = append(*undo, func() { m.users-- })
	m.refresh()
	m.reopen()
	for _, path := range w.Real {
		if err := m.clearWay(path); err != nil {
			return -1, fmt.Errorf("making room for %s: %w", path, err)
		}
	}
	if m.parts != nil {
		return m.parts.lend()
	} else if m.follower != nil {
		return -1, nil
	}
	return unix.OpenTree(m.root, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH)
}
