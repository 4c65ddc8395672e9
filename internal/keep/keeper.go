package keep

import (
	"bytes"
	"encoding/json"
	"errors"
	"net"
	"os"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"sbx/internal/backend"
	"sbx/internal/inputs"
	"sbx/internal/proc"
	"sbx/internal/shortcut"
	"sbx/profile"
)

func init() { backend.RoleDetach.Serve(0, detach) }

// Where a keeper inherits the channel for its charter, and its listener.
const (
	charterFD = 3 + iota
	listenerFD
)

// A charter is all that a keeper is told at its start.
type charter struct {
	Name, Workspace string
	Socket          string
	Owner           proc.Identity
	// Traits are those that it has inherited, if the client knew them.
	Traits *proc.Traits
	Idle   time.Duration
}

// spawn starts a keeper, which is nobody's child: an agent that ends a command may kill all of that one's descendants.
func spawn(c charter, listener *os.File) error {
	channel, theirs, err := backend.NewChannel()
	if err != nil {
		return err
	}
	defer channel.Close()
	defer theirs.Close()
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	p, err := startRole(backend.RoleDetach, []*os.File{null, null, null, charterFD: theirs, listenerFD: listener})
	if err != nil {
		return err
	}
	_ = backend.Send(channel, c) // if it has failed, the listener is closed
	_, err = p.Wait()
	return err
}

func startRole(role backend.Role, files []*os.File) (*os.Process, error) {
	name, _ := os.Executable() // only for ps
	return os.StartProcess(selfPath(), []string{name, string(role)}, &os.ProcAttr{Dir: "/", Files: files, Sys: &syscall.SysProcAttr{Setsid: true}})
}

func detach([]string) error {
	// A keeper must not hold the pipes of whoever started its first client.
	if err := proc.CloseOnExec(listenerFD + 1); err != nil {
		return err
	}
	_, err := startRole(backend.RoleKeep, []*os.File{os.Stdin, os.Stdout, os.Stderr, os.NewFile(charterFD, "charter"), os.NewFile(listenerFD, "listener")})
	return err
}

// A keeper holds a Group for the clients of one socket.
type keeper struct {
	charter
	group *Group
	// binary is its program, which was at path. copies has the others that are the same.
	binary, path string
	copies       sync.Map
	shortcuts    shortcuts
	listener     *net.UnixListener
	// bound is the socket's file.
	bound os.FileInfo

	// mu is held to take on a client, and to stop doing so.
	mu       sync.Mutex
	stopping bool
	// clients counts those that have been taken on, and served waits for them.
	clients atomic.Int32
	served  sync.WaitGroup
	stopped chan struct{}
}

// Serve is a keeper's whole life.
func Serve(newBackend func(profile.Environ) backend.Backend) error {
	channel, err := backend.InheritChannel(charterFD)
	if err != nil {
		return err
	}
	k := &keeper{binary: proc.BinaryAt(selfPath()), stopped: make(chan struct{})}
	k.charter, _, err = backend.Receive[charter](channel)
	channel.Close()
	if err != nil {
		return err
	}
	inherited := os.NewFile(listenerFD, "listener")
	l, err := net.FileListener(inherited)
	if inherited.Close(); err != nil {
		return err
	}
	if k.bound, err = os.Lstat(k.Socket); err != nil {
		return err
	}
	proc.SetName("sbx-keeper")
	k.listener, k.group = l.(*net.UnixListener), NewGroup(newBackend)
	k.path, _ = os.Executable() // with none, no copy is taken for the same
	inputs.Watch()
	go k.accept()
	k.watch()
	<-k.stopped
	// The clients of the commands that have been ended are being told. One that is stopped will find the connection closed.
	told := make(chan struct{})
	go func() { k.served.Wait(); close(told) }()
	select {
	case <-told:
	case <-time.After(time.Second):
	}
	return nil
}

func (k *keeper) accept() {
	for {
		conn, err := k.listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of descriptors, until a command ends
			time.Sleep(10 * time.Millisecond)
			continue
		}
		go k.serve(conn)
	}
}

// watchEvery is how soon a keeper notices that it is no longer needed.
const watchEvery = 250 * time.Millisecond

// watch returns once the keeper has stopped.
func (k *keeper) watch() {
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	for {
		select {
		case <-k.stopped:
			return
		case <-terminated:
			k.stop("the sandbox's keeper was terminated")
		case <-time.After(watchEvery):
		}
		switch {
		case k.Owner.PID != 0 && !k.Owner.Alive():
			k.stop("the process that the sandbox was kept for has ended")
		case !k.isBound():
			k.stop("the sandbox's socket has been removed") // so nobody could ever stop it
		default:
			k.stopIfIdle(k.Idle, 0)
		}
	}
}

func (k *keeper) isBound() bool { return k.isAt(k.Socket) }

// isAt reports whether path is a name of the keeper's socket.
func (k *keeper) isAt(path string) bool {
	now, err := os.Lstat(path)
	return err == nil && os.SameFile(now, k.bound)
}

// stopIfIdle stops if nothing has run for so long, and no more than that many clients are being served.
func (k *keeper) stopIfIdle(long time.Duration, clients int32) {
	k.mu.Lock()
	idle := k.clients.Load() <= clients && k.group.Idle() > long
	k.stopping = k.stopping || idle
	k.mu.Unlock()
	if idle {
		k.stop("")
	}
}

// stop returns once all that ran has ended. The socket goes first, so that the next command starts another keeper.
func (k *keeper) stop(why string) {
	k.mu.Lock()
	// Under the lock that clients take, or one could find it dead, and replace it just before this removes it.
	unlock, err := socket(k.Socket).lock()
	k.closeShortcuts()
	if k.stopping = true; k.isBound() {
		os.Remove(k.Socket)
	}
	if k.listener.Close() == nil {
		defer close(k.stopped)
	}
	if err == nil {
		unlock()
	}
	k.mu.Unlock()
	k.group.close(why)
}

// takeOn reports whether a client is to be served. If so, it must be followed by release.
func (k *keeper) takeOn() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.stopping {
		k.clients.Add(1)
		k.served.Add(1)
	}
	return !k.stopping
}

func (k *keeper) release() {
	proc.Worked()
	k.clients.Add(-1)
	k.served.Done()
}

func (k *keeper) serve(conn *net.UnixConn) {
	client := backend.ChannelOn(conn)
	defer client.Close()
	if !isOwn(conn) {
		return
	}
	k.group.expect() // while the client is still writing its call
	text, fds, err := backend.Receive[string](client)
	if err != nil || !k.takeOn() {
		closeAll(fds)
		return
	}
	defer k.release()
	var hello greeting
	if rest, ok := strings.CutPrefix(text, shortcut.Mark); ok {
		k.runShortcut(client, rest, fds)
		return
	} else if closeAll(fds); json.Unmarshal([]byte(text), &hello) != nil {
		return
	}
	var v verdict
	switch {
	case hello.Verb == verbRun && (hello.Binary == k.binary || k.isCopy(hello)):
		if sendJSON(client, v) == nil {
			k.runCall(client)
		}
		return
	case hello.Verb == verbRun:
		v.Status, v.Replaced = k.status(), true
		k.stop("sbx has been replaced")
	case hello.Verb == verbStop:
		v.Status = k.status()
		k.stop("the sandbox was stopped")
	case hello.Verb == verbStopIdle:
		v.Status = k.status()
		k.stopIfIdle(0, 1)
	case hello.Verb == verbRefresh:
		v.Refreshed, v.Ended = true, k.group.Refresh()
	case hello.Verb == verbPublish:
		if err := k.group.Publish(hello.Port); err != nil {
			v.Error = err.Error()
		}
		v.Status = k.status()
	default:
		v.Status = k.status()
	}
	_ = sendJSON(client, v) // it may have lost interest
}

// isCopy reports whether a client's program is this one, in another file. An upgrade would have replaced this one's.
func (k *keeper) isCopy(hello greeting) bool {
	if _, known := k.copies.Load(hello.Binary); known {
		return true
	}
	own, _ := os.ReadFile(selfPath()) // what cannot be read is no copy
	theirs, _ := os.ReadFile(hello.Path)
	same := len(own) > 0 && bytes.Equal(own, theirs) && proc.BinaryAt(hello.Path) == hello.Binary && proc.BinaryAt(k.path) == k.binary
	if same {
		k.copies.Store(hello.Binary, true)
	}
	return same
}

func (k *keeper) status() *Status {
	processes, ports, published := k.group.Survey()
	return &Status{ // with empty lists, not nil ones, for the JSON
		Name: k.Name, Workspace: k.Workspace, PID: os.Getpid(), Owner: k.Owner.PID, SharesLoopback: k.group.sharesLoopback,
		Processes: append([]Process{}, processes...), Ports: append([]uint16{}, ports...), Published: append([]uint16{}, published...),
	}
}
