package keep

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/shortcut"
)

// shortcuts are the calls that a keeper can make again for a client that has yet to start up: see package shortcut.
type shortcuts struct {
	mu sync.Mutex
	// known has the newest last, and their commands lack the tail.
	known  []call
	closed bool
}

// maxShortcuts allows for an agent's commands to start in so many directories.
const maxShortcuts = 16

// offer adds to a call what lets the keeper repeat it, if this process's call depends on nothing but its invocation.
// A client with no Screen has tried the rules already, and nobody would try them on the next command.
func (c *call) offer(client Client) {
	own, args := shortcut.Own, c.Request.Command.Args
	if own != nil && (own.Env == nil || slices.Equal(own.Env, c.Settings.Env) && slices.Equal(own.Env, c.Request.Command.Env)) &&
		c.Request.Command.Traits != nil && c.Screen && (own.Parent == 0 || own.Parent == client.Owner) && slices.Equal(own.Tail, args[max(0, len(args)-len(own.Tail)):]) &&
		(client.Settings.Workspace == "" || client.Settings.Workspace == c.Settings.Workspace) { // a link could come to lead elsewhere
		c.ShortcutKey, c.Tail = own.Key, len(own.Tail)
	}
}

// takenShortcut returns the connection on which this process's call has been made already, once, or else nil.
func takenShortcut() *backend.Channel {
	fd := shortcut.Taken
	if shortcut.Taken = 0; fd == 0 {
		return nil
	}
	channel, _ := backend.InheritChannel(fd) // it is a socket
	return channel
}

func (s socket) shortcut(key string) string {
	return filepath.Join(filepath.Dir(string(s)), shortcut.Name(key))
}

func (k *keeper) addShortcut(c call) {
	s, at := &k.shortcuts, socket(k.Socket)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	args := c.Request.Command.Args
	c.Request.Command.Args = args[:len(args)-c.Tail]
	if s.known = append(slices.DeleteFunc(s.known, func(old call) bool { return old.ShortcutKey == c.ShortcutKey }), c); len(s.known) > maxShortcuts {
		k.unlink(s.known[0])
		s.known = slices.Delete(s.known, 0, 1)
	}
	if path := at.shortcut(c.ShortcutKey); !k.isAt(path) {
		os.Remove(path)             // a killed keeper's
		_ = os.Link(k.Socket, path) // without it, clients start up first
	}
}

func (k *keeper) unlink(c call) {
	if path := socket(k.Socket).shortcut(c.ShortcutKey); k.isAt(path) {
		os.Remove(path)
	}
}

func (k *keeper) closeShortcuts() {
	s := &k.shortcuts
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.known {
		k.unlink(c)
	}
	s.known, s.closed = nil, true
}

// forgetShortcuts removes those of the killed keeper whose socket this is.
func (s socket) forgetShortcuts() {
	killed, err := os.Lstat(string(s))
	if err != nil {
		return
	}
	entries, _ := os.ReadDir(filepath.Dir(string(s))) // one that stays leads nowhere
	for _, e := range entries {
		if info, err := e.Info(); err == nil && strings.HasSuffix(e.Name(), shortcut.Suffix) && os.SameFile(info, killed) {
			os.Remove(filepath.Join(filepath.Dir(string(s)), e.Name()))
		}
	}
}

// find returns the call that a shortcut's text stands for.
func (s *shortcuts) find(text string) (call, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range slices.Backward(s.known) {
		if tail, ok := strings.CutPrefix(text, c.ShortcutKey); ok && tail != "" { // a key has its own length in it
			words := strings.Split(tail[:len(tail)-1], "\x00")
			gap := slices.Index(words, "")
			if gap > 0 {
				c.Settings.Env, c.Request.Command.Env = words[:gap:gap], words[:gap:gap]
			}
			c.Request.Command.Args = slices.Concat(c.Request.Command.Args, words[gap+1:])
			c.ShortcutKey = ""
			return c, true
		}
	}
	return call{}, false
}

// A bell wakes a client that has taken a shortcut, and reads no reply until then.
type bell struct {
	fd   int
	once sync.Once
}

// follow rings if the client must act on a reply that has been sent. It does nothing on a nil bell.
func (b *bell) follow(r reply) {
	switch o := r.Ended; {
	case b == nil || r.Running != nil:
	case o != nil && o.Failure == nil && !o.TimedOut && o.Status.Exited():
		b.ring(shortcut.Exited + uint64(o.Status.ExitStatus()))
	default:
		b.ring(shortcut.Attend)
	}
}

func (b *bell) ring(value uint64) {
	b.once.Do(func() {
		_, _ = unix.Write(b.fd, binary.NativeEndian.AppendUint64(nil, value)) // the client wakes by itself before long
		unix.Close(b.fd)
	})
}
