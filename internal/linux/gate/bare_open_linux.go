package gate

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
	"sbx/internal/proc"
	"sbx/internal/rules"
)

func (r *request) serveOpen() (answer, bool) {
	switch r.call {
	case unix.SYS_OPENAT:
		return r.openBare(r.at(0), r.int(2), r.mode(3)), true
	case unix.SYS_FACCESSAT:
		return r.access(r.at(0), r.int(2)), true
	}
	return pass, false
}

// access tells a program beforehand what an open would. git, for one, does without a file that it may not read, but dies if
// the open fails. Shells use faccessat2, which does not come here: they would take EINTR for a no.
func (r *request) access(n name, mode int) answer {
	rt, err := r.route(n)
	if err != nil {
		return pass
	}
	f, err := r.file(rt, true, false)
	_, shown := r.Bare.Shown[f.path]
	switch {
	case errors.Is(err, unix.EACCES), err == nil && !shown && r.isHidden(f):
		return result(unix.EACCES)
	case err != nil || mode&unix.W_OK == 0 || r.isBeyondRules(f) || f.path == "/dev/shm" || r.mayWriteFile(f):
		return pass
	case r.Rules.Granted(f.path) && f.is(unix.S_IFREG) || unix.Access(f.exactly(), uint32(mode)) != nil:
		return result(unix.EACCES)
	}
	return result(unix.EROFS)
}

// openBare lets an open go back to the kernel only if its flags ask to write, which Landlock refuses but for devices.
func (r *request) openBare(n name, flags int, mode uint32) answer {
	if !validFlags(flags) {
		return result(unix.EINVAL)
	}
	if flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC) != unix.O_RDONLY {
		if a := r.openFile(n, flags, mode, 0); a != pass || r.again != 0 {
			return a
		} else if r.refusal != nil {
			if a, ok := r.beginOutput(flags, mode); ok {
				return a
			}
			return r.refused()
		}
	}
	a := r.openUnchanged(n, flags)
	if a == pass && !asksToWrite(flags) {
		a = result(unix.EACCES)
	}
	if a.errno != 0 && !r.hasDescriptorsLeft() && r.outOfDescriptors() {
		return result(unix.EMFILE)
	}
	return a
}

// hasDescriptorsLeft is the quick way to tell, from Linux 6.2. Searches for a library or a module fail many opens.
func (r *request) hasDescriptorsLeft() bool {
	var st unix.Stat_t // whose size is the count
	return r.inProc(func(c *caller) error { return unix.Fstatat(c.dir, "fd", &st, 0) }) == nil && st.Size > 0 && uint64(st.Size) < r.limit(unix.RLIMIT_NOFILE)
}

// asksToWrite is false for the access mode 3, in which Landlock sees no access although it can truncate.
func asksToWrite(flags int) bool {
	return flags&unix.O_ACCMODE == unix.O_WRONLY || flags&unix.O_ACCMODE == unix.O_RDWR
}

// openUnchanged serves a read, or an open that the rules about writing have nothing to say of.
func (r *request) openUnchanged(n name, flags int) answer {
	reads := flags&unix.O_ACCMODE == unix.O_RDONLY
	rt, err := r.route(n)
	if err != nil {
		return result(err)
	} else if asksToWrite(flags) && rt.text == "/dev/null" {
		return pass
	} else if strings.HasSuffix(rt.text, "/") && flags&unix.O_CREAT != 0 {
		if _, err = r.entry(rt); err == nil {
			return result(unix.EISDIR)
		} else if !errors.Is(err, errNoEntry) {
			return result(err)
		}
	}
	f, err := r.fileToOpen(rt, flags&unix.O_NOFOLLOW == 0)
	if err != nil {
		if errors.Is(err, unix.EACCES) && r.Bare.Trace && reads {
			r.refusal = &Refusal{Path: r.spelled(rt), Read: true}
		}
		if content, ok := r.Bare.Shown[rt.text]; ok && reads && errors.Is(err, unix.ENOENT) {
			return r.show(content, flags)
		} else if asksToWrite(flags) {
			return pass
		} else if errors.Is(err, unix.EMFILE) {
			return result(unix.ENFILE) // the limit is init's, not the caller's
		}
		return result(err)
	}
	switch isDir := f.is(unix.S_IFDIR); {
	case flags&(unix.O_CREAT|unix.O_EXCL) == unix.O_CREAT|unix.O_EXCL:
		return result(unix.EEXIST)
	case flags&unix.O_DIRECTORY != 0 && !isDir:
		return result(unix.ENOTDIR)
	case f.is(unix.S_IFLNK):
		return result(unix.ELOOP)
	case isDir && asksToWrite(flags):
		return pass
	case isDir && (!reads || flags&(unix.O_CREAT|unix.O_TRUNC) != 0):
		return result(unix.EISDIR)
	}
	if content, ok := r.Bare.Shown[strings.TrimSuffix(f.path, unlinked)]; ok && reads {
		return r.show(content, flags)
	} else if r.isHidden(f) && (!reads || !r.hasOpen(f, unix.O_RDONLY)) {
		if r.Bare.Trace && reads {
			r.refusal = &Refusal{Path: f.path, Read: true}
		}
		return result(unix.EACCES)
	}
	switch {
	case f.is(unix.S_IFCHR) || f.is(unix.S_IFBLK):
		return r.openDevice(f, flags)
	case isOnProc(f):
		return r.openInProc(f, flags)
	case !reads && f.path != "" && f.Nlink > 0:
		return pass
	case r.isHostsIPC(f):
		return result(unix.EACCES)
	case (!reads || flags&unix.O_TRUNC != 0) && r.wasReadOnly(f):
		return result(unix.EROFS)
	case f.path != "" && f.Nlink > 0:
		flags &^= unix.O_TRUNC // which the gate would have done by now, if it might
	}
	return r.openAgain(f, flags)
}

// fileToOpen is file without the entry, which only a change needs, and which would make a read wait for the moves in its directory.
func (r *request) fileToOpen(rt route, followLast bool) (f file, err error) {
	if f.fd, err = r.open(rt, followLast); err != nil {
		return f, err
	}
	f.dir = -1
	if f.path, err = r.pathOf(f.fd); err == nil && unix.Fstat(f.fd, &f.Stat_t) == nil && f.Nlink > 0 {
		return f, nil
	}
	return r.file(rt, followLast, false)
}

// isHidden also knows a file that has been replaced since the command found it, and has another name still.
func (r *request) isHidden(f file) bool {
	if f.path == "" {
		return false
	}
	was, replaced := strings.CutSuffix(f.path, unlinked)
	return r.Rules.Access(f.path) == rules.Hidden || replaced && r.Rules.Access(was) == rules.Hidden || r.Bare.Withholds(f.fd, was, r.Rules) || r.wasHidden(f)
}

// wasReadOnly reports whether f has been removed from a place where the command may not write. A process
// outside may still be using it, as it does a library or a script that has been replaced.
func (r *request) wasReadOnly(f file) bool {
	return f.Nlink == 0 && f.path != "" && !strings.HasPrefix(f.path, "/memfd:") && !fspath.Within(f.path, "/proc") &&
		!f.is(unix.S_IFCHR) && r.Rules.Access(f.path) != rules.Writable && !r.isOutput(f)
}

// isHostsIPC reports whether f is the shared memory or a message queue of processes outside, or lists them.
func (r *request) isHostsIPC(f file) bool {
	if !fspath.Within(f.path, "/dev/shm") && !fspath.Within(f.path, "/dev/mqueue") {
		return false
	}
	top := r.topOf(f.path)
	return top == "" || top == "/" && r.Rules.Access(f.path) != rules.Writable
}

func isOnProc(f file) bool {
	var fs unix.Statfs_t
	return unix.Major(f.Dev) == 0 && unix.Fstatfs(f.fd, &fs) == nil && fs.Type == unix.PROC_SUPER_MAGIC
}

// openInProc opens the files of the sandbox's own processes, and the machine's for reading.
func (r *request) openInProc(f file, flags int) answer {
	switch r.procOwner(f.path) {
	case anotherProcess:
		return result(unix.EACCES)
	case theMachine:
		if flags&unix.O_ACCMODE != unix.O_RDONLY {
			return result(unix.EROFS)
		}
	case theSandbox:
		// Until its exec, a new command has init's own memory, and the kernel lets init open that with no check. Init forks in its turn.
		r.takeFS()
		defer r.returnFS()
	}
	return r.openAgain(f, flags)
}

// A procOwner is whom a file of the proc file system is about.
type procOwner int

const (
	anotherProcess procOwner = iota
	theMachine
	theSandbox
)

func (r *request) procOwner(path string) procOwner {
	owner, rest, _ := strings.Cut(strings.TrimPrefix(path, "/proc/"), "/")
	switch pid, notNumber := strconv.Atoi(owner); {
	case !fspath.Within(path, "/proc"), notNumber == nil && !r.isInside(pid): // in another mount, "self" has led to init
		return anotherProcess
	case notNumber != nil || strings.Contains("/"+rest+"/", "/net/"):
		return theMachine
	}
	return theSandbox
}

// isInside reports whether a process or thread is the sandbox's.
func (r *request) isInside(pid int) bool { return pid == int(r.tid) || proc.IsOffspring(pid) }

func (r *request) openDevice(f file, flags int) answer {
	switch {
	case f.Rdev == terminalMaker && f.is(unix.S_IFCHR):
		return r.makeTerminal(flags)
	case r.Bare.terminals.has(f):
		return r.openAgain(f, flags)
	case flags&unix.O_ACCMODE != unix.O_RDONLY: // by the command itself, since a driver may mind who opens it
		return pass
	case !slices.ContainsFunc(r.Bare.Devices, func(path string) bool { return fspath.Within(f.path, path) }):
		return result(unix.EACCES)
	case f.Rdev == controllingTerminal:
		return r.openControlling(flags)
	}
	return r.openAgain(f, flags)
}

// openAgain hands the caller a file that has been judged.
func (r *request) openAgain(f file, flags int) answer {
	listener, id, dir := r.listener, r.id, r.ownFDs
	open := func(extra int) answer {
		fd, err := f.openAs(dir, flags&^unix.O_CREAT|unix.O_CLOEXEC|unix.O_NOCTTY|extra)
		if err != nil {
			return result(err)
		}
		defer unix.Close(fd)
		if extra&^flags != 0 {
			_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags) // they were accepted a moment ago
		}
		return listener.hand(id, fd, flags)
	}
	// A FIFO waits for its other end, and a file for the holder of a lease.
	if waits := flags&unix.O_NONBLOCK == 0; !waits || !f.is(unix.S_IFIFO) || f.path == "" {
		if a := open(unix.O_NONBLOCK); !waits || a.errno != unix.EWOULDBLOCK {
			return a
		}
	}
	return r.block(func() answer { return open(0) }, f.fd)
}

// openAs opens exactly f. F_GETFL shows O_NOFOLLOW, with which only a file's own name can be opened, so that is tried first.
func (f file) openAs(ownFDs, flags int) (int, error) {
	if flags&(unix.O_NOFOLLOW|unix.O_TRUNC) == unix.O_NOFOLLOW && f.path != "" && (f.is(unix.S_IFREG) || f.is(unix.S_IFDIR)) && flags&unix.O_NONBLOCK != 0 {
		if fd, err := unix.Openat2(unix.AT_FDCWD, f.path, &unix.OpenHow{Flags: uint64(flags), Resolve: unix.RESOLVE_NO_SYMLINKS}); err == nil {
			if id, _ := nofollow.IDOfFD(fd); id == nofollow.IDOf(f.Stat_t) {
				return fd, nil
			}
			unix.Close(fd)
		}
	}
	return unix.Openat(ownFDs, f.reopen(), flags&^unix.O_NOFOLLOW, 0)
}

// show hands the caller a file of its own with that content.
func (r *request) show(content string, flags int) answer {
	fd, err := r.keep(unix.MemfdCreate("sbx", unix.MFD_CLOEXEC))
	if err != nil {
		return result(err)
	}
	if err := errors.Join(os.WriteFile(HandleOf(fd), []byte(content), 0), unix.Fchmod(fd, 0o400)); err != nil {
		return result(err)
	}
	return r.openAgain(file{fd: fd}, flags&^unix.O_TRUNC)
}
