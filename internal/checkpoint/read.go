package checkpoint

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/nofollow"
	"sbx/internal/progress"
)

// readAttempts is how often a file that changes while it is read is tried.
const readAttempts = 3

// read gives every entry its hash, and adds to b what the store may lack.
func (sc *scan) read(b *batch) error {
	sc.meter = progress.Start(sc.messages, "reading changes", sc.unreadBytes)
	defer sc.meter.Stop()
	top := &nofollow.Dir{FD: unix.AT_FDCWD}
	for i := range sc.roots {
		if err := sc.readEntry(b, top, sc.roots[i].Name, &sc.roots[i]); err != nil {
			return err
		}
	}
	if err := sc.checkRoots(); err != nil {
		return err
	}
	for i := range sc.roots {
		if err := sc.seal(b, sc.roots[i].Name, &sc.roots[i], new([]byte)); err != nil {
			return err
		}
	}
	return nil
}

func (sc *scan) readEntry(b *batch, parent *nofollow.Dir, path string, e *Entry) error {
	switch {
	case !e.unread:
		return nil
	case e.Kind == File:
		return sc.readFile(b, parent, path, e)
	}
	dir, err := parent.Open(e.Name, nofollow.Read)
	if err != nil {
		return sc.excuse(path, e, err)
	}
	err = sc.crew.each(len(e.children), 4, func(i int) error {
		return sc.readEntry(b, dir, path+"/"+e.children[i].Name, &e.children[i])
	})
	return errors.Join(err, dir.Close())
}

func (sc *scan) readFile(b *batch, dir *nofollow.Dir, path string, e *Entry) error {
	sc.meter.Files.Add(1)
	for range readAttempts {
		began := time.Now()
		var before, after unix.Stat_t
		f, err := dir.OpenFile(e.Name, &before)
		if err != nil {
			return sc.excuse(path, e, err)
		}
		e.describe(&before)
		e.Hash, e.Size, err = b.putFile(f, before.Size, sc.meter)
		if err = errors.Join(err, unix.Fstat(int(f.Fd()), &after), f.Close()); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		still := e.stamp == stampOf(&after)
		if !still || !e.stamp.settled(began) {
			e.stamp = stamp{}
		}
		if still {
			return nil
		}
	}
	sc.note(&sc.restless, path) // a log, say: the last reading is the best there is
	return nil
}

// seal hashes a directory's listing, and those beneath it.
func (sc *scan) seal(b *batch, path string, dir *Entry, buf *[]byte) (err error) {
	dir.children = slices.DeleteFunc(dir.children, func(e Entry) bool { return e.Kind == absent })
	for i := range dir.children {
		if e := &dir.children[i]; e.Kind == Dir {
			if err := sc.seal(b, path+"/"+e.Name, e, buf); err != nil {
				return err
			}
		}
	}
	*buf = appendListing((*buf)[:0], dir.children)
	dir.Hash = sha256.Sum256(*buf)
	changed := dir.Hash != sc.cache[path].hash
	if changed {
		_, err = b.put(*buf)
	}
	sc.stale = sc.stale || changed || dir.unread
	return err
}

// warnOfGaps names what the scan could not take in whole.
func (sc *scan) warnOfGaps() {
	some := func(paths []string) string {
		if len(paths) == 1 {
			return paths[0]
		}
		return fmt.Sprintf("%s and %d more", slices.Min(paths), len(paths)-1)
	}
	if len(sc.unreadable) > 0 {
		sc.warn("", "warning: passed over, because you cannot read it or it lies over %d folders deep: %s", maxDepth, some(sc.unreadable))
	}
	if len(sc.restless) > 0 {
		sc.warn("", "warning: read while it was being written: %s", some(sc.restless))
	}
}
