package listing

import (
	"encoding/binary"
	"errors"
	"hash/maphash"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// A watcher has the kernel tell which directories of a Tree have changed. An event is queued before the call that makes the change returns.
//
// It uses fanotify, whose marks have an allowance of their own. So it takes no inotify watch from the user's editors and dev servers.
// A directory that gets no mark is asked by each search, as all are with a nil watcher.
type watcher struct {
	mu sync.Mutex
	// groups are fanotify instances, and mounts is the mount table, which can be polled for a change.
	groups []int
	mounts int
	// groupOf has the group that takes each device's marks, or refused.
	groupOf map[uint64]int
	// marked has a key for each mark, until its directory is deleted. Bind mounts can give one many Dirs.
	marked map[handle][]*Dir
	share  *share
	// full is set once the kernel has had no room for a mark in this search.
	full bool
}

// A handle is a hash of the kernel's name for a directory. Two with the same only stir each other.
type handle uint64

var handleSeed = maphash.MakeSeed()

func handleOf(name []byte) handle { return handle(maphash.Bytes(handleSeed, name) | 1) }

const (
	dirEvents = unix.FAN_CREATE | unix.FAN_DELETE | unix.FAN_MOVE | unix.FAN_ATTRIB | unix.FAN_MOVE_SELF | unix.FAN_DELETE_SELF | unix.FAN_ONDIR
	// maxGroups is more than one since a subvolume of Btrfs can share a group with no other file system.
	maxGroups = 4
	refused   = -1
)

// watchable are the file systems that change only by way of this kernel. An overlay is not one: a copy-up gives a directory another handle.
var watchable = []int64{
	unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
	unix.TMPFS_MAGIC, unix.SQUASHFS_MAGIC, unix.EROFS_SUPER_MAGIC_V1,
}

// newWatcher returns nil if there is no fanotify for this process, as under Docker's default profile.
func newWatcher(record string) *watcher {
	w := &watcher{mounts: -1, groupOf: map[uint64]int{}, marked: map[handle][]*Dir{}}
	var err error
	if !w.addGroup() {
		return nil
	} else if w.share, err = openShare(filepath.Dir(record) + ".marks"); err == nil {
		w.mounts, err = unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		w.close()
		return nil
	}
	return w
}

// CanWatch reports whether there is fanotify for this process.
func CanWatch() bool {
	w := &watcher{mounts: -1}
	defer w.close()
	return w.addGroup()
}

func (w *watcher) addGroup() bool {
	fd, err := unix.FanotifyInit(unix.FAN_REPORT_FID|unix.FAN_CLOEXEC|unix.FAN_NONBLOCK, unix.O_RDONLY)
	if err == nil {
		w.groups = append(w.groups, fd)
	}
	return err == nil
}

func (w *watcher) close() {
	for _, fd := range append(w.groups, w.mounts) {
		unix.Close(fd)
	}
	if w.share != nil {
		w.share.ledger.Close()
	}
}

// hasRoomOn reports whether it is worth opening a directory on that device to add it.
func (w *watcher) hasRoomOn(device uint64) bool {
	if w == nil {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.groupOf[device] != refused && !w.full && w.share.covers(len(w.marked)+1)
}

// add watches the open directory as d, if it can.
func (w *watcher) add(d *Dir, fd int) {
	var st unix.Stat_t
	if w == nil || unix.Fstat(fd, &st) != nil {
		return
	}
	name, _, err := unix.NameToHandleAt(fd, "", unix.AT_EMPTY_PATH)
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		w.groupOf[st.Dev] = refused
		return
	}
	h := handleOf(name.Bytes())
	if _, known := w.marked[h]; (known || w.share.covers(len(w.marked)+1)) && w.mark(fd, st.Dev) {
		d.watchedAs, w.marked[h] = h, append(w.marked[h], d)
	}
}

func (w *watcher) mark(fd int, device uint64) bool {
	group, known := w.groupOf[device]
	if !known {
		var fs unix.Statfs_t
		if unix.Fstatfs(fd, &fs) != nil || !slices.Contains(watchable, fs.Type) {
			group = refused
		}
	}
	for ; group != refused; group++ {
		err := unix.FanotifyMark(w.groups[group], unix.FAN_MARK_ADD, dirEvents, fd, "")
		if err == nil || errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EACCES) {
			w.groupOf[device], w.full = group, w.full || errors.Is(err, unix.ENOSPC)
			return err == nil
		} else if !errors.Is(err, unix.EXDEV) || group+1 == maxGroups || group+1 == len(w.groups) && !w.addGroup() {
			break
		}
	}
	w.groupOf[device] = refused
	return false
}

// forget leaves the mark, which only a path could take off, and which serves again if the directory has only moved.
func (w *watcher) forget(d *Dir) {
	if d.watchedAs != 0 {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.marked[d.watchedAs] = slices.DeleteFunc(w.marked[d.watchedAs], func(other *Dir) bool { return other == d })
		d.watchedAs = 0
	}
}

// catchUp stirs each Dir that has changed so far. If it reports false, events were lost, and the watcher is of no more use.
func (w *watcher) catchUp(top *Dir) bool {
	w.full = false
	w.share.retry()
	mounts := []unix.PollFd{{Fd: int32(w.mounts), Events: unix.POLLPRI}}
	if n, err := unix.Poll(mounts, 0); err != nil || n > 0 {
		top.each((*Dir).stir)
		clear(w.groupOf) // a device's number may now be another's
	}
	seen := map[handle]uint64{}
	if slices.ContainsFunc(w.groups, func(fd int) bool { return !readEvents(fd, seen) }) {
		return false
	}
	for h, mask := range seen {
		dirs, known := w.marked[h]
		if !known {
			return false
		}
		for _, d := range dirs {
			if d.stir(); mask&unix.FAN_MOVE_SELF != 0 {
				d.each((*Dir).stir) // if it was away for a moment, the last search may have seen another's directories under its path
			}
			if mask&unix.FAN_DELETE_SELF != 0 {
				d.watchedAs = 0
			}
		}
		if mask&unix.FAN_DELETE_SELF != 0 {
			delete(w.marked, h)
		}
	}
	return true
}

// The layout of an event: struct fanotify_event_metadata, and then struct fanotify_event_info_fid with its struct file_handle.
const (
	maskAt       = 8
	handleSizeAt = unix.FAN_EVENT_METADATA_LEN + 12
	handleAt     = handleSizeAt + 8
)

// readEvents adds the masks of a group's events to seen, and reports whether none is missing.
func readEvents(group int, seen map[handle]uint64) bool {
	// Only those that are there now, so that a directory which never rests cannot hold this up. The size counts their metadata alone.
	size, err := unix.IoctlGetInt(group, unix.TIOCINQ)
	if err != nil || size == 0 {
		return err == nil
	}
	buffer := make([]byte, 4096)
	for left := size / unix.FAN_EVENT_METADATA_LEN; left > 0; {
		n, err := unix.Read(group, buffer)
		if err != nil {
			return errors.Is(err, unix.EAGAIN)
		}
		for events := buffer[:n]; len(events) > 0; left-- {
			event := events[:binary.NativeEndian.Uint32(events)]
			if len(event) < handleAt { // that of an overflow names no directory
				return false
			}
			name := event[handleAt:][:binary.NativeEndian.Uint32(event[handleSizeAt:])]
			seen[handleOf(name)] |= binary.NativeEndian.Uint64(event[maskAt:])
			events = events[len(event):]
		}
	}
	return true
}
