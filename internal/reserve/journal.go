package reserve

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"sbx/internal/sweep"
)

// A journal lists what a run is about to make and what must be swept after
// it, so that another run can finish the work if this one is killed. It is
// locked for as long as its run lives.
//
// The format is journalHeader, then records of a type byte, a path and a NUL.
const journalHeader = "sbx run 2\n"

// headerV1 starts a journal that differs only in what recordTouched names: see touchedFromV1.
const headerV1 = "sbx run 1\n"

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
	recordTouched   = 'n' // a git directory, or a ".git" file
	recordMemory    = 'm'
)

type record struct {
	kind byte
	path string
}

type journal struct {
	file *os.File
	// listed is the paths that have a record.
	listed map[record]bool
}

func flock(f *os.File, how int) error {
	for {
		if err := unix.Flock(int(f.Fd()), how); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// lockDir keeps a journal from being taken for a dead run's between being
// made and being locked, and makes runs end one at a time.
func lockDir(dir string, how int) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := flock(f, how); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func newJournal(dir string) (*journal, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := lockDir(dir, unix.LOCK_SH)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	f, err := os.CreateTemp(dir, "")
	if err != nil {
		return nil, err
	}
	return &journal{file: f, listed: map[record]bool{}}, flock(f, unix.LOCK_EX)
}

func (j *journal) add(records ...record) error {
	var data []byte
	if len(j.listed) == 0 {
		data = []byte(journalHeader)
	}
	for _, r := range records {
		if !j.listed[r] {
			j.listed[r] = true
			data = append(append(append(data, r.kind), r.path...), 0)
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
	_, _ = unix.Write(journal, append(append([]byte{recordTouched}, dir...), 0)) // it is only a second line of defence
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

// readJournal returns false for a format that a later version wrote.
func readJournal(f *os.File) (placeholders []record, job sweep.Job, ok bool) {
	data, err := io.ReadAll(f)
	data, isV1 := bytes.CutPrefix(data, []byte(headerV1))
	data, known := bytes.CutPrefix(data, []byte(journalHeader))
	if err != nil || !isV1 && !known && len(data) > 0 {
		return nil, job, false
	}
	placeholders, job = parseRecords(data)
	if isV1 {
		job.Touched = touchedFromV1(job, birth(f))
	}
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
		case r.kind == recordMemory:
			job.Memory = r.path
		default:
			placeholders = append(placeholders, r)
		}
		data = rest
	}
}
