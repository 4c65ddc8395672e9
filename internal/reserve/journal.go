package reserve

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/sweep"
)

// A journal lists what a run is about to make and what must be swept after
// it, so that another run can finish the work if this one is killed. It is
// locked for as long as its run lives.
//
// The format is journalHeader, then records of a type byte, a path and a NUL.
const journalHeader = "sbx run 2\n"

const (
	recordDir       = 'd' // a placeholder directory, or a parent made for one
	recordFile      = 'f' // a placeholder file
	recordSweep     = 's'
	recordNewRepo   = 'g'
	recordScratch   = 'w'
	recordRepo      = 'r'
	recordKnown     = 'k'
	recordTransient = 't'
	recordSwept     = 'x' // what came before it is done
	recordTouched   = 'n' // a git directory, or a file of git's: see sweep.Job
	recordIdentity  = 'i' // the directory of the last recordTouched, then "/" and its [fspath.Identity]
	recordMemory    = 'm'
)

type record struct {
	kind byte
	path string
}

func encode(records ...record) (data []byte) {
	for _, r := range records {
		data = append(append(append(data, r.kind), r.path...), 0)
	}
	return data
}

type journal struct {
	file *os.File
	// listed is the paths that have a record.
	listed map[record]bool
}

// tryLock takes, changes or drops a lock on f, and never waits.
func tryLock(f *os.File, how int) error { return unix.Flock(int(f.Fd()), how|unix.LOCK_NB) }

// unlock closes f. Closing alone would leave the lock to a fork that holds a copy.
func unlock(f *os.File) {
	_ = tryLock(f, unix.LOCK_UN) // it cannot fail on an open file
	f.Close()
}

// attempts is far more than runs that end at the same moment can use up.
const attempts = 100

// newJournal returns a locked journal in dir. Until it is locked another run
// may take it for a killed run's, and then it is left to that run.
func newJournal(dir string) (*journal, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	for range attempts {
		f, err := fspath.Open(filepath.Join(dir, rand.Text()), os.O_RDWR|os.O_CREATE|os.O_EXCL|os.O_APPEND)
		if err != nil {
			return nil, err
		}
		if err = tryLock(f, unix.LOCK_EX); err == nil && isAt(f, f.Name()) {
			return &journal{file: f, listed: map[record]bool{}}, nil
		}
		f.Close()
		if err != nil && !errors.Is(err, unix.EWOULDBLOCK) {
			return nil, err
		}
	}
	return nil, errors.New("other runs keep removing the new journal")
}

// eachJournal opens each file in dir for visit. It passes over one that has just gone.
func eachJournal(dir string, visit func(*os.File)) error {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		f, openErr := os.OpenFile(filepath.Join(dir, e.Name()), os.O_RDWR|os.O_APPEND, 0)
		if openErr == nil {
			visit(f)
			unlock(f)
		} else if !errors.Is(openErr, fs.ErrNotExist) {
			err = openErr
		}
	}
	return err
}

func (j *journal) add(records ...record) error {
	var data []byte
	if len(j.listed) == 0 {
		data = []byte(journalHeader)
	}
	for _, r := range records {
		if !j.listed[r] {
			j.listed[r] = true
			data = append(data, encode(r)...)
		}
	}
	if len(data) == 0 {
		return nil
	}
	_, err := j.file.Write(data)
	return err
}

// Journal returns the run's journal, for a process that may outlive this one to call [MarkSwept] on.
func (l *Lease) Journal() *os.File { return l.journal.file }

// MarkTouched has dir swept even if the process that meant to is killed.
func MarkTouched(journal int, dir string) {
	records := []record{{recordTouched, dir}}
	if id := fspath.Identity(dir); id != "" && filepath.Base(dir) == ".git" && (fspath.Resolver{}).Kind(dir) == fspath.Dir {
		records = append(records, record{recordIdentity, dir + "/" + id})
	}
	_, _ = unix.Write(journal, encode(records...)) // it is only a second line of defence
}

// MarkSwept keeps later runs from sweeping again, by which time the user may have made a repository there.
func MarkSwept(journal int) {
	_, _ = unix.Write(journal, []byte{recordSwept, '/', 0}) // sweeping twice is the lesser fault
}

func lists(job *sweep.Job) map[byte]*[]string {
	return map[byte]*[]string{
		recordSweep: &job.Paths, recordNewRepo: &job.NewRepos, recordScratch: &job.Scratch, recordRepo: &job.Repos, recordKnown: &job.Known,
		recordTransient: &job.Transient, recordTouched: &job.Touched,
	}
}

func jobRecords(job sweep.Job) []record {
	var records []record
	if job.Memory != "" {
		records = append(records, record{recordMemory, job.Memory})
	}
	for kind, paths := range lists(&job) {
		for _, path := range *paths {
			records = append(records, record{kind, path})
		}
	}
	return records
}

// readJournal returns false for a format that another version wrote.
func readJournal(f *os.File) (placeholders []record, job sweep.Job, ok bool) {
	data, err := io.ReadAll(io.NewSectionReader(f, 0, math.MaxInt64))
	data, known := bytes.CutPrefix(data, []byte(journalHeader))
	if err != nil || !known && len(data) > 0 {
		return nil, job, false
	}
	placeholders, job = parseRecords(data)
	return placeholders, job, true
}

func parseRecords(data []byte) (placeholders []record, job sweep.Job) {
	for listed := lists(&job); ; {
		field, rest, whole := bytes.Cut(data, []byte{0})
		if !whole || len(field) < 2 || !filepath.IsAbs(string(field[1:])) {
			return placeholders, job
		}
		switch r := (record{field[0], string(field[1:])}); {
		case listed[r.kind] != nil:
			*listed[r.kind] = append(*listed[r.kind], r.path)
		case r.kind == recordSwept:
			job = sweep.Job{Scratch: job.Scratch}
		case r.kind == recordIdentity:
			// What has come to that path since is not the command's. Had the command made it, a later record would say so.
			dir, last := filepath.Dir(r.path), len(job.Touched)-1
			if now := fspath.Identity(dir); last >= 0 && job.Touched[last] == dir && now != "" && now != filepath.Base(r.path) {
				job.Touched = job.Touched[:last]
			}
		case r.kind == recordMemory:
			job.Memory = r.path
		default:
			placeholders = append(placeholders, r)
		}
		data = rest
	}
}
