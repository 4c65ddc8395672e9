package bwrap

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/profile"
)

// A HeadStart is a bubblewrap that was started before the policy was known.
// It waits, with no command, until [Start] takes it or it is closed.
type HeadStart struct {
	path    string
	ready   chan struct{}
	sandbox *Sandbox
}

// Prepare starts the system's bubblewrap in the background, if that is the one on the PATH.
func Prepare(env profile.Environ) *HeadStart {
	h := &HeadStart{ready: make(chan struct{})}
	go func() {
		defer close(h.ready)
		if found := onPath(env); len(found) > 0 && isSystem(found[0]) && !restrictedByAppArmor() {
			if s := (&Sandbox{Capable: true}); s.spawn(found[0], baseOptions(false), nil) == nil {
				h.path, h.sandbox = found[0], s
			}
		}
	}()
	return h
}

// take returns the sandbox if it is the one that spec needs, or nil.
func (h *HeadStart) take(path string, spec Spec) (s *Sandbox) {
	if h == nil {
		return nil
	}
	if <-h.ready; h.path == path && spec.Capable && !spec.Plan.HostProc {
		s, h.sandbox = h.sandbox, nil
	}
	return s
}

// Close ends the bubblewrap, unless Start has taken it.
func (h *HeadStart) Close() {
	if h == nil {
		return
	}
	if <-h.ready; h.sandbox != nil {
		h.sandbox.Close()
		h.sandbox = nil
	}
}

// spawn starts bubblewrap, which starts this same program as init.
func (s *Sandbox) spawn(path string, options Options, contents []string) error {
	var encoded []byte
	for _, option := range options {
		encoded = append(append(encoded, strings.Join(option, "\x00")...), 0)
	}
	optionsFile, err := memoryFile(encoded)
	if err != nil {
		return err
	}
	defer optionsFile.Close()
	// By descriptor, since the sandbox may not see where sbx is installed.
	self, err := os.OpenFile("/proc/self/exe", unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer self.Close()
	empty, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer empty.Close()
	if s.stderr, err = memoryFile(nil); err != nil {
		return err
	}
	var theirs *os.File
	if s.channel, theirs, err = newChannelPair(); err != nil {
		return errors.Join(err, s.stderr.Close())
	}
	defer theirs.Close()

	files := []uintptr{empty.Fd(), s.stderr.Fd(), s.stderr.Fd(), channelFD: theirs.Fd(), executableFD: self.Fd(), optionsFD: optionsFile.Fd()}
	for _, content := range contents {
		f := empty
		if content != "" {
			if f, err = memoryFile([]byte(content)); err != nil {
				s.Close()
				return err
			}
			defer f.Close()
		}
		files = append(files, f.Fd())
	}
	args := []string{path, "--args", strconv.Itoa(optionsFD), "/proc/self/fd/" + strconv.Itoa(executableFD), initArg}
	// A session of its own keeps the terminal's signals, and the terminal, from it.
	s.pid, err = syscall.ForkExec(path, args, &syscall.ProcAttr{Dir: "/", Files: files, Sys: &syscall.SysProcAttr{Setsid: true}})
	if err != nil {
		s.Close()
		return &UnavailableError{&fs.PathError{Op: "run", Path: path, Err: err}}
	}
	return nil
}

func rawFD(f *os.File) int { return int(f.Fd()) }

func memoryFile(data []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("sbx", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	f := os.NewFile(uintptr(fd), "memory")
	if _, err := f.WriteAt(data, 0); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}
