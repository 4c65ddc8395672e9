package searcher

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/linux/resident"
	"sbx/internal/listing"
	"sbx/internal/rules"
)

const (
	// socketsDir is in the state directory. It ends in the version of what lies there.
	socketsDir = "searchers-1"
	// worthWatching is how many directories a search must ask for a process to pay. Asking so many takes about as long as the rest of a run.
	worthWatching = 5000
	// silence is how long a searcher may say nothing before it is taken to have been stopped.
	silence = 10 * beat
	// patience bounds the wait for one that keeps saying it is at work, as it would if a file system had hung.
	patience = 10 * time.Second
)

// Walk returns what [rules.Query.Walk] would. It asks the searcher in that state directory, or starts one for the next run if that pays.
func Walk(state string, q rules.Query) []rules.Match {
	record, sockets := q.Record(), filepath.Join(state, socketsDir)
	if record == "" {
		return q.Walk()
	} else if matches, err := ask(sockets, record, q); err == nil {
		return matches
	}
	matches, asked := q.Measure()
	if asked >= worthWatching && listing.CanWatch() {
		_ = start(sockets, record, q) // without one, the next run does as this has
	}
	return matches
}

var errNoView = errors.New("/proc does not describe this process")

func open(sockets, record string) (resident.Address, error) {
	if _, err := os.Lstat(sockets); err != nil { // as for most users, who are spared the rest
		return resident.Address{}, err
	}
	view := viewOf(os.Getpid())
	if view == "" {
		return resident.Address{}, errNoView
	}
	host, _ := os.Hostname() // machines can share a home directory. "" tells none apart
	return resident.Open(sockets, record+"\x00"+host+"\x00"+view)
}

func ask(sockets, record string, q rules.Query) ([]rules.Match, error) {
	address, err := open(sockets, record)
	if err != nil {
		return nil, err
	}
	defer address.Close()
	channel, err := address.Dial()
	if err != nil {
		return nil, err
	}
	defer channel.Close()
	began, giveUp := time.Now(), time.AfterFunc(silence, func() { channel.Close() })
	var r reply
	for err = backend.Send(channel, q); err == nil && !r.Done; {
		if r, _, err = backend.Receive[reply](channel); err == nil && time.Since(began) < patience {
			giveUp.Reset(silence)
		}
	}
	if !giveUp.Stop() { // or every later run would wait for it too
		address.Vacate()
	}
	return r.matchesOf(q), err
}

// start gives a new searcher the query, so that it has its watches by the time of the next run.
func start(sockets, record string, q rules.Query) error {
	if err := os.MkdirAll(sockets, 0o700); err != nil {
		return err
	}
	address, err := open(sockets, record)
	if err != nil {
		return err
	}
	defer address.Close()
	_, err = address.Start(func(socket string, files ...*os.File) error {
		self, err := os.OpenFile("/proc/self/exe", unix.O_PATH, 0) // its name may be another build's by now
		if err != nil {
			return err
		}
		defer self.Close()
		channel, theirs, err := backend.NewChannel()
		if err != nil {
			return err
		}
		defer channel.Close()
		args := []string{fmt.Sprint("/proc/self/fd/", firstQueryFD+1), string(backend.RoleSearch), socket, record, idle.String()}
		err = backend.Detach(args, append(files, theirs, self)...)
		if theirs.Close(); err != nil {
			return err
		}
		defer time.AfterFunc(silence, func() { channel.Close() }).Stop() // a long query waits for its reader
		return backend.Send(channel, q)
	})
	return err
}
