package gate

import (
	"maps"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/nofollow"
	"sbx/internal/proc"
)

// A madeSocket is one of the command's. Init may not take a copy from the command, so it makes
// the socket and keeps one. It lets go once that is connected or listens, or no close would take effect.
type madeSocket struct {
	fd           int
	id           nofollow.FileID
	family, kind int
}

type madeSockets struct {
	mu   sync.Mutex
	held map[nofollow.FileID]madeSocket
	// kept is how many were left after the last collection, and waiting is set while the next is due.
	kept    int
	waiting bool
	// numbering is held from the choice of a UDP socket's descriptor until the caller has that.
	numbering sync.Mutex
}

// add takes over s's descriptor, of which the command has a copy by now.
func (m *madeSockets) add(s madeSocket) {
	s.id, _ = nofollow.IDOfFD(s.fd) // it is open
	m.mu.Lock()
	if m.held == nil {
		m.held = map[nofollow.FileID]madeSocket{}
	}
	m.held[s.id] = s
	const spare = 64
	crowded := len(m.held) > 2*m.kept+spare
	m.mu.Unlock()
	if crowded {
		m.collect()
	}
}

func (m *madeSockets) copy(id nofollow.FileID) (s madeSocket, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, ok := m.held[id]
	if !ok {
		return s, unix.EISCONN
	}
	s.fd, err = unix.FcntlInt(uintptr(s.fd), unix.F_DUPFD_CLOEXEC, 0)
	return s, err
}

// Holds reports whether the socket with that inode is one of the commands'. Init lets go of no UDP socket that they still have.
func (b *Bare) Holds(inode uint64) bool {
	m := &b.sockets
	m.mu.Lock()
	defer m.mu.Unlock()
	for id := range m.held { // all sockets are on one device
		_, ok := m.held[nofollow.FileID{Dev: id.Dev, Ino: inode}]
		return ok
	}
	return false
}

func (m *madeSockets) drop(id nofollow.FileID) {
	m.mu.Lock()
	s, ok := m.held[id]
	delete(m.held, id)
	m.mu.Unlock()
	if ok {
		unix.Close(s.fd)
	}
}

// collect lets go of the sockets that no process has any more, and reports whether there were any.
func (m *madeSockets) collect() bool {
	m.mu.Lock()
	closed := maps.Clone(m.held)
	m.mu.Unlock()
	// A look can miss a socket that is passing to another process or descriptor just then.
	for look := 0; look < 2 && len(closed) > 0; look++ {
		for _, pid := range proc.Offspring() {
			dir := "/proc/" + strconv.Itoa(pid) + "/fd/"
			entries, _ := os.ReadDir(dir) // it may have ended
			for _, e := range entries {
				if st := (unix.Stat_t{}); unix.Stat(dir+e.Name(), &st) == nil {
					delete(closed, nofollow.IDOf(st))
				}
			}
		}
	}
	for id := range closed {
		m.drop(id)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.kept = len(m.held)
	return len(closed) > 0
}

// collectSoon gives the host back a port that the command binds and then closes.
func (m *madeSockets) collectSoon() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.waiting {
		m.waiting = true
		time.AfterFunc(time.Second, func() {
			m.mu.Lock()
			m.waiting = false
			m.mu.Unlock()
			m.collect()
		})
	}
}
