package inputs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// A watch is inotify's number for a file or directory.
type watch int32

const (
	selfEvents = unix.IN_ATTRIB | unix.IN_MOVE_SELF | unix.IN_DELETE_SELF | unix.IN_DONT_FOLLOW | unix.IN_MASK_ADD
	dirEvents  = selfEvents | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_ONLYDIR
	fileEvents = selfEvents | unix.IN_MODIFY | unix.IN_CLOSE_WRITE

	// maxWatches leaves most of the user's allowance, which may be as small as 8192, to editors and dev servers.
	maxWatches = 1000
	// maxRecords bounds those of Memos that nobody uses any more. The oldest goes first.
	maxRecords = 32
)

// local are the file systems that change only by way of this kernel, which tells of it.
var local = []int64{
	unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.BCACHEFS_SUPER_MAGIC,
	unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, unix.SQUASHFS_MAGIC, unix.EROFS_SUPER_MAGIC_V1,
}

// A kernelWatcher has the watches of all records.
type kernelWatcher struct {
	sync.Mutex
	// events is an inotify instance, and mounts the mount table, which can be polled for a change. They are open if watches is not nil.
	events, mounts int
	// watches says of each whether it is on a local file system.
	watches map[watch]bool
	records []*record
}

var watcher kernelWatcher

// Watch lets Memos keep their results, if the user's limits on inotify allow. The process must never change its user or its root.
func Watch() {
	w := &watcher
	w.Lock()
	defer w.Unlock()
	if w.watches != nil {
		return
	}
	var err error
	if w.mounts, err = unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
		return
	} else if w.events, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err != nil {
		unix.Close(w.mounts)
		return
	}
	w.watches = map[watch]bool{}
}

// IsWatching reports whether [Watch] has succeeded.
func IsWatching() bool {
	watcher.Lock()
	defer watcher.Unlock()
	return watcher.watches != nil
}

// begin returns nil if nothing can be watched.
func begin() *record {
	w := &watcher
	w.Lock()
	defer w.Unlock()
	if w.watches == nil {
		return nil
	}
	w.catchUp() // what has happened so far is nothing to the new one
	if len(w.records) >= maxRecords {
		w.records[0].changed = true
	}
	r := &record{nodes: map[watch]*node{}, found: map[string]place{}}
	w.records = append(w.records, r)
	return r
}

var errUnwatchable = errors.New("its changes cannot be followed")

func (w *kernelWatcher) add(path string, events uint32) (watch, error) {
	n, err := unix.InotifyAddWatch(w.events, path, events)
	if err != nil {
		return 0, err
	}
	isLocal, known := w.watches[watch(n)]
	if !known {
		var fs unix.Statfs_t
		isLocal = unix.Statfs(path, &fs) == nil && slices.Contains(local, fs.Type)
		w.watches[watch(n)] = isLocal
	}
	if !isLocal || len(w.watches) > maxWatches {
		return 0, errUnwatchable
	}
	return watch(n), nil
}

// prune forgets the records that hold no longer, and takes off the watches that only they had.
func (w *kernelWatcher) prune() {
	w.records = slices.DeleteFunc(w.records, func(r *record) bool {
		if r.changed || r.dropped {
			r.nodes, r.checks = nil, nil
		}
		return r.nodes == nil
	})
	for n := range w.watches {
		if !slices.ContainsFunc(w.records, func(r *record) bool { return r.nodes[n] != nil }) {
			_, _ = unix.InotifyRmWatch(w.events, uint32(n)) // it may have gone with its file
			delete(w.watches, n)
		}
	}
}

// catchUp tries every change that has been made so far on the records.
func (w *kernelWatcher) catchUp() {
	fds := []unix.PollFd{{Fd: int32(w.events), Events: unix.POLLIN}, {Fd: int32(w.mounts), Events: unix.POLLPRI}}
	if _, err := unix.Poll(fds, 0); err != nil || fds[1].Revents != 0 {
		w.changeAll()
	} else if fds[0].Revents == 0 {
		return
	}
	// Only what is there now, so that a directory which never rests cannot hold this up.
	size, err := unix.IoctlGetInt(w.events, unix.TIOCINQ)
	events := make([]byte, size)
	if n, _ := unix.Read(w.events, events); err != nil || size > 0 && n != size {
		w.changeAll()
		return
	}
	for len(events) > 0 {
		of, mask := watch(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
		end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(events[12:])
		name := string(bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00"))
		for _, r := range w.records {
			r.changed = r.changed || mask&unix.IN_Q_OVERFLOW != 0 || r.isChangedBy(of, name)
		}
		events = events[end:]
	}
}

func (w *kernelWatcher) changeAll() {
	for _, r := range w.records {
		r.changed = true
	}
}
