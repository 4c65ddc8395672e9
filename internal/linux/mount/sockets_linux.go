package mount

import (
	"io/fs"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/linux/links"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
)

// No socket of the host's can be reached through an overlay. Where all may be used, and there is
// no gate to connect beneath that, each one in the temporary directories is mounted on its own name.

// A search for sockets goes breadth first, and looks at this many entries in all, and in one directory below the top.
const (
	maxSearched    = 5000
	maxInDirectory = 200
)

// showSockets mounts those that have appeared or been replaced. What fails is tried again at the next look.
func (w *Watcher) showSockets() {
	if len(w.Beneath) == 0 {
		return
	}
	for path, shown := range w.sockets {
		if now, err := statx(shown.top, shown.rel); err != nil || !now.is(shown.status) {
			_ = unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) // it may have gone with its directory
			if delete(w.sockets, path); err == nil && now.kind == unix.S_IFSOCK {
				w.mountSocket(shown.top, shown.rel, path, true)
			}
		}
	}
	for _, top := range w.Plan.Layers.Temp {
		if host, ok := w.Beneath[top]; ok {
			w.searchSockets(host, top)
		}
	}
}

func (w *Watcher) searchSockets(host int, top string) {
	for dirs, left, limit := []string{top}, maxSearched, maxSearched; len(dirs) > 0 && left > 0; dirs, limit = dirs[1:], maxInDirectory {
		dir, err := nofollow.OpenPath(host, "."+dirs[0][len(top):], unix.O_PATH|unix.O_DIRECTORY)
		if err != nil {
			continue
		}
		entries, _ := links.List(dir, limit) // a part will do
		unix.Close(dir)
		left -= len(entries) + 1
		for _, e := range entries {
			switch path := fspath.Child(dirs[0], e.Name()); {
			case !e.IsDir() && e.Type() != fs.ModeSocket, !w.Rules.Layered(path), w.Rules.Access(path) == rules.Hidden:
			case !e.IsDir():
				w.mountSocket(host, "."+path[len(top):], path, false)
			case !links.IsMounted(host, "."+path[len(top):]): // whose server may not answer
				dirs = append(dirs, path)
			}
		}
	}
}

// A shownSocket is one that has been mounted, and where it is beneath the overlay.
type shownSocket struct {
	status
	top int
	rel string
}

// mountSocket leaves a command's own socket alone. With again, the overlay may still show the host's earlier one.
func (w *Watcher) mountSocket(top int, rel, path string, again bool) {
	source, err1 := nofollow.OpenPath(top, rel, unix.O_PATH)
	defer unix.Close(source)
	target, err2 := nofollow.OpenPath(unix.AT_FDCWD, path, unix.O_PATH)
	defer unix.Close(target)
	if err1 != nil || err2 != nil {
		return
	}
	hosts, _ := statx(source, "") // the zero status is no socket's
	seen, _ := statx(target, "")
	if hosts.kind != unix.S_IFSOCK || seen.kind != unix.S_IFSOCK || seen.isMountRoot || !again && !seen.changed.Equal(hosts.changed) {
		return
	}
	if graft(source, "", readOnly, target, "") == nil {
		w.sockets[path] = shownSocket{hosts, top, rel}
	}
}

// ShowSockets comes before each command, where there is no gate.
func (w *Watcher) ShowSockets() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.showSockets()
}
