package initd

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/linux/confine"
	"sbx/internal/proc"
	"sbx/internal/runner"
)

// A forker starts children from the confined thread. It takes one at a time.
//
// The thread has a table of descriptors to itself. Some of init's show what the sandbox hides, and
// until an exec closes them, the path of a command's program could lead through one. So a child's
// files reach the thread over a socket, as if it were another process.
type forker struct {
	thread *confine.Thread
	// ruleset is applied at the first fork, and may be nil. granting is whoever is still adding to it.
	ruleset  *confine.Ruleset
	granting sync.WaitGroup
	// sharesFS leaves the thread with the umask and the directory of the rest of init.
	sharesFS bool
	// sockets has init's end and the thread's.
	sockets  [2]int
	enforced bool
	err      error
}

// prepare comes once the sandbox is built. If it fails, so does each fork.
func (f *forker) prepare() {
	if f.sockets, f.err = unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0); f.err == nil {
		f.err = f.thread.Do(f.setApart)
	}
}

func (f *forker) fork(child runner.Child) (pid int, err error) {
	if f.err != nil {
		return 0, f.err
	}
	if child.MaxProcs > 0 {
		makeSpareThreads()
	}
	if err := unix.Sendmsg(f.sockets[0], []byte{0}, unix.UnixRights(child.Files...), nil, 0); err != nil {
		return 0, os.NewSyscallError("sendmsg", err)
	}
	if f.granting.Wait(); !f.enforced {
		defer f.ruleset.Close()
	}
	err = f.thread.Do(func() error {
		if !f.enforced {
			if f.enforced, f.err = true, f.ruleset.Enforce(); f.err != nil {
				f.err = fmt.Errorf("applying Landlock: %w", f.err)
			}
		}
		control := make([]byte, unix.CmsgSpace(4*len(child.Files)))
		_, size, _, _, err := unix.Recvmsg(f.sockets[1], make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
		if err != nil {
			return os.NewSyscallError("recvmsg", err)
		}
		fds := backend.Rights(control[:size])
		defer closeAll(fds)
		if f.err != nil {
			return f.err
		} else if len(fds) < len(child.Files) {
			return unix.EMFILE
		}
		child.Files = fds
		pid, err = child.Fork()
		return err
	})
	return pid, err
}

// setApart gives the thread a directory, a umask and descriptors of its own.
func (f *forker) setApart() error {
	if f.sharesFS { // containers refuse unshare, and this closes nothing
		if err := unix.CloseRange(math.MaxInt32, math.MaxInt32, unix.CLOSE_RANGE_UNSHARE); err != nil {
			return os.NewSyscallError("close_range", err)
		}
	} else if err := unix.Unshare(unix.CLONE_FILES | unix.CLONE_FS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	return proc.EachDescriptor(func(fd int) {
		// Go's runtime may use its poller from any thread. Descriptors of that kind lead nowhere.
		if fs := (unix.Statfs_t{}); fd > 2 && fd != f.sockets[1] && !f.ruleset.Is(fd) &&
			(unix.Fstatfs(fd, &fs) != nil || fs.Type != unix.ANON_INODE_FS_MAGIC || isInotify(fd)) {
			unix.Close(fd)
		}
	})
}

// isInotify tells one from the poller's descriptors. A copy on the thread could be the last to be closed, which is slow.
func isInotify(fd int) bool {
	_, err := unix.IoctlGetInt(fd, unix.TIOCINQ)
	return err == nil
}

// makeSpareThreads has Go's runtime make the threads that init will need, so that a limit on processes leaves room for them.
func makeSpareThreads() {
	const spare = 8
	var locked sync.WaitGroup
	locked.Add(spare)
	for range spare {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		}()
	}
	locked.Wait()
}
