package jsonfile

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"sbx/internal/inputs"

	"golang.org/x/sys/unix"
)

// A file that does not parse may be in the middle of being saved. It is broken
// only once it has stayed as it is for a while.
const (
	// cutShortWait is that while for a file that is empty or ends too soon.
	cutShortWait = time.Second
	// garbledWait is for any other, which is what writing over the old text shows.
	garbledWait = 100 * time.Millisecond
	// maxWait bounds the wait for a file that keeps changing.
	maxWait      = 3 * time.Second
	pollInterval = 2 * time.Millisecond
)

// Read parses the file at path, and waits for one that is being rewritten in
// place. A failure to open it is an *fs.PathError.
func Read(path string) (*Document, error) {
	start := time.Now()
	var last snapshot
	var since time.Time // that the file has been as in last
	for ; ; time.Sleep(pollInterval) {
		now, err := readFile(path)
		if errors.Is(err, fs.ErrNotExist) && !since.IsZero() && time.Since(since) < cutShortWait {
			continue // the writer has begun again with a new file
		} else if err != nil {
			return nil, err
		}
		if !now.changed.Equal(last.changed) || !bytes.Equal(now.data, last.data) {
			last, since = now, time.Now()
		}
		doc, err := Parse(path, now.data)
		// A file server's clock may be ahead of this one.
		still := max(time.Since(now.changed), time.Since(since))
		if !now.torn && (err == nil || still >= patienceFor(now.data, err)) {
			return doc, err
		}
		if time.Since(start) > maxWait {
			// Never ErrEmpty, which a caller may take for a file with no rules.
			return nil, &Error{File: path, Err: errors.New("the file keeps changing, and is never whole"), Hint: "stop the program that is writing it"}
		}
	}
}

func patienceFor(data []byte, err error) time.Duration {
	fault, _ := errors.AsType[*Error](err)
	switch {
	case len(data) > maxSize:
		return 0
	case fault.Hint == endsTooSoon, !bytes.HasSuffix(bytes.TrimRight(data, " \t\r\n\x00"), []byte("}")):
		return cutShortWait
	}
	return garbledWait
}

// A snapshot is one reading of a file.
type snapshot struct {
	data    []byte
	changed time.Time
	// torn is set if the file changed meanwhile, so that data may mix two texts.
	torn bool
}

func readFile(path string) (snapshot, error) {
	inputs.Note(path, inputs.Status)
	// Without O_NONBLOCK, opening a FIFO would wait for a writer.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return snapshot{}, err
	}
	defer f.Close()
	var before, after unix.Stat_t
	switch err := unix.Fstat(int(f.Fd()), &before); {
	case err != nil:
		return snapshot{}, &Error{File: path, Err: err}
	case before.Mode&unix.S_IFMT == unix.S_IFDIR:
		return snapshot{}, &Error{File: path, Err: syscall.EISDIR}
	case before.Mode&unix.S_IFMT != unix.S_IFREG:
		return snapshot{}, &Error{File: path, Err: errors.New("not a regular file")}
	}
	data, err := io.ReadAll(io.LimitReader(f, maxSize+1))
	if err != nil {
		return snapshot{}, err
	}
	if len(data) == 0 {
		// Truncation shows the new size before the new time. This call waits until it is over.
		_, _ = f.Seek(0, unix.SEEK_DATA)
	}
	if err := unix.Fstat(int(f.Fd()), &after); err != nil {
		return snapshot{}, &Error{File: path, Err: err}
	}
	return snapshot{data, time.Unix(after.Ctim.Unix()), before.Ctim != after.Ctim || before.Size != after.Size}, nil
}
