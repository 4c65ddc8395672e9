package gate

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/rules"
)

// Bare is what the gate needs in a sandbox with no namespaces, where it stands in for them. Landlock leaves the
// command no place to write, so [Config.Open] is empty. But Landlock cannot hide a name inside a writable place,
// and does not govern metadata, other processes or most of the network. So no call goes back to the kernel
// unless Landlock would refuse it whatever its memory and descriptors have become, or its registers decide it.
type Bare struct {
	// Forker is init's own thread under the filter.
	Forker int
	// Trace has refused reads reported.
	Trace bool
	// Shown are the files that read as something else, by real path.
	Shown map[string]string
	// Withholds, given a file that no rule hides, reports whether it is to stay closed all the same.
	Withholds func(fd int, path string, set *rules.RuleSet) bool
	// Devices may be opened, with all beneath them.
	Devices []string
	// SharedMemory is the directory that takes the command's files in /dev/shm. The gate makes it.
	SharedMemory string
	// Output, unless it is "", is the directory that takes the command's files in /tmp. The gate makes it, and tells NoteOutput of each new file.
	Output     string
	NoteOutput func(path, own string)
	// Files is the sandbox's own directory among sbx's. The sockets in the others are closed.
	Files string
	// Aliases are the real paths of the sockets that commands know by others.
	Aliases map[string]string
	Network Network

	fs        sharedFS
	followed  followed
	terminals terminals
	streams   streams
	sockets   madeSockets
	ipc       ipcObjects
}

// Tidy removes what the command has made for processes to share. Call it when nothing runs any more.
func (b *Bare) Tidy() { b.ipc.removeAll() }

// Collect lets go of the sockets that commands have closed unused.
func (b *Bare) Collect() { b.sockets.collect() }

// serve is dispatch, but in a bare sandbox it takes the calls that the generator's bareRules add, and those that mean more there.
func (r *request) serve() answer {
	if r.Bare == nil {
		return r.dispatch()
	} else if int(r.tid) == r.Bare.Forker {
		return pass
	}
	defer r.returnFS()
	for _, serve := range []func(*request) (answer, bool){
		(*request).serveOpen, (*request).serveMetadata, (*request).serveSocket, (*request).serveProcess, (*request).serveIPC, (*request).serveBareOld,
	} {
		if a, ok := serve(r); ok {
			return a
		}
	}
	a := r.dispatch()
	if a == pass && r.refusal != nil && (r.call == unix.SYS_TRUNCATE || !fspath.Within(r.refusal.Path, "/proc")) {
		return r.refused()
	} else if a == pass && r.call == unix.SYS_TRUNCATE { // which Landlock governs only from Linux 6.2
		return r.truncateError()
	}
	return a
}

// refused gives the error that a read-only mount would, for a refusal that has been left to the kernel.
func (r *request) refused() answer {
	if errors.Is(unix.Access(r.refusal.Path, unix.F_OK), unix.EACCES) {
		return result(unix.EACCES)
	}
	return result(unix.EROFS)
}

func (r *request) truncateError() answer {
	rt, err := r.route(r.here(0))
	if int64(r.args[1]) < 0 {
		return result(unix.EINVAL)
	} else if err != nil {
		return result(err)
	}
	f, err := r.file(rt, true, false)
	switch {
	case err != nil:
		return result(err)
	case f.is(unix.S_IFDIR):
		return result(unix.EISDIR)
	case !f.is(unix.S_IFREG):
		return result(unix.EINVAL)
	case r.wasReadOnly(f):
		return result(unix.EROFS)
	case f.Nlink == 0 && r.isBeyondRules(f):
		return result(unix.Truncate(f.exactly(), int64(r.args[1])))
	}
	return result(unix.EACCES)
}

// sharedMemory returns where a path leads if it names a file directly in /dev/shm, as those of shm_open and sem_open do.
// stat does not follow it there, so nothing else can be made in /dev/shm, and programs that want a directory go elsewhere.
func (r *request) sharedMemory(text string) string {
	name, ok := strings.CutPrefix(text, "/dev/shm/")
	if !ok || r.Bare == nil || name == "" || strings.Contains(name, "/") || strings.Trim(name, ".") == "" || r.Rules.At(text) != nil {
		return text
	}
	switch r.call {
	case unix.SYS_MKDIRAT, unix.SYS_SYMLINKAT, unix.SYS_BIND, unix.SYS_CONNECT, oldMkdir, oldSymlink:
		return text
	}
	if r.Bare.makeSharedMemory() != nil {
		return text
	}
	return r.Bare.SharedMemory + "/" + name
}

// makeSharedMemory fails if the name is another user's, as anyone can make one there.
func (b *Bare) makeSharedMemory() error {
	if unix.Mkdir(b.SharedMemory, 0o700) == nil {
		return unix.Chmod(b.SharedMemory, 0o700) // whatever the caller's umask
	}
	var st unix.Stat_t
	if err := unix.Lstat(b.SharedMemory, &st); err != nil || KindOf(st) != fspath.Dir || int(st.Uid) != unix.Geteuid() {
		return unix.EACCES
	}
	return nil
}

// topOf returns the writable place that path is in, which would be a mount of its own, or "".
func (g *Gate) topOf(path string) (top string) {
	for ; g.Rules.Granted(path) && top != "/"; path = fspath.Parent(path) {
		top = path
	}
	return top
}

// keepingTops is a Judge that also keeps each writable place under its name, as a mount on it would.
// A link in its stead would lead the user, or a later run, elsewhere.
type keepingTops struct {
	Judge
	gate *Gate
}

func (k keepingTops) isTop(e Entry) bool {
	return !k.gate.Rules.Granted(fspath.Parent(e.path)) && k.gate.Rules.Granted(e.path)
}

func (k keepingTops) Pins(e Entry) bool { return k.isTop(e) || k.Judge.Pins(e) }

func (k keepingTops) Closes(e Entry, kind fspath.Kind) bool {
	return kind == fspath.Link && k.isTop(e) || k.Judge.Closes(e, kind)
}

func (k keepingTops) MovesWhole(from, to Entry) bool {
	return !k.isTop(from) && !k.isTop(to) && k.Judge.MovesWhole(from, to)
}

func (k keepingTops) Remove(e Entry, call func() bool) string {
	if k.isTop(e) {
		return "it is the top of a writable place"
	}
	return k.Judge.Remove(e, call)
}
