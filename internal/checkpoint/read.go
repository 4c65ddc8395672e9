package checkpoint

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/nofollow"
	"sbx/internal/progress"
)

// read gives every file its hash, and adds to b what the store may lack.
func (sc *scan) read(b *batch) error {
	sc.meter = progress.Start(sc.messages, "reading changes", sc.unreadRoom)
	defer sc.meter.Stop()
	turns := []func(string, *Entry) bool{everything}
	if !sc.deadline.IsZero() {
		turns = append(turns[:0], isSource, everything)
	}
	top := &nofollow.Dir{FD: unix.AT_FDCWD}
	for _, wanted := range turns {
		for i := range sc.roots {
			if err := sc.readEntry(b, top, sc.roots[i].Name, &sc.roots[i], wanted); err != nil {
				return err
			}
		}
	}
	return sc.checkRoots()
}

func everything(string, *Entry) bool { return true }

func (sc *scan) readEntry(b *batch, parent *nofollow.Dir, path string, e *Entry, wanted func(string, *Entry) bool) error {
	switch {
	case !e.unread || !wanted(path, e):
		return nil
	case e.Kind == File:
		return sc.readFile(b, parent, path, e)
	}
	dir, err := parent.Open(e.Name, nofollow.Read)
	if err != nil {
		return sc.excuse(path, e, err)
	}
	err = sc.workers.each(len(e.children), 4, func(i int) error {
		return sc.readEntry(b, dir, path+"/"+e.children[i].Name, &e.children[i], wanted)
	})
	return errors.Join(err, dir.Close())
}

func (sc *scan) readFile(b *batch, dir *nofollow.Dir, path string, e *Entry) error {
	if sc.isLate() {
		e.become(Skipped)
		return nil
	}
	sc.meter.Files.Add(1)
	began, listed := time.Now(), e.stamp
	var before, after unix.Stat_t
	f, err := dir.OpenFile(e.Name, &before)
	if err != nil {
		return sc.excuse(path, e, err)
	}
	defer f.Close()
	e.describe(&before)
	e.Attrs = readAttrs(int(f.Fd()))
	if b != nil {
		watchMappings(f)
	}
	if e.Hash, e.Size, err = b.putFile(f, before.Size, sc.pace(e)); errors.Is(err, errLate) {
		e.become(Skipped)
		return nil
	}
	if err = errors.Join(err, unix.Fstat(int(f.Fd()), &after)); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if stampOf(&after) != listed {
		sc.note(&sc.changing, path)
	}
	if stampOf(&after) != e.stamp || !e.stamp.settled(began) {
		e.stamp = stamp{}
	}
	return nil
}

// seal hashes every listing, and adds to b those that the store may lack.
func (sc *scan) seal(b *batch) error {
	if sc.stale || len(sc.busyRepos) > 0 { // reading may have changed the counts
		sc.tally()
	}
	for i := range sc.roots {
		if err := sc.sealDir(b, sc.roots[i].Name, &sc.roots[i], new([]byte)); err != nil {
			return err
		}
	}
	return nil
}

func (sc *scan) sealDir(b *batch, path string, dir *Entry, buf *[]byte) (err error) {
	dir.children = slices.DeleteFunc(dir.children, func(e Entry) bool { return e.Kind == absent })
	for i := range dir.children {
		if e := &dir.children[i]; e.Kind == Dir {
			if err := sc.sealDir(b, path+"/"+e.Name, e, buf); err != nil {
				return err
			}
		}
	}
	*buf = appendListing((*buf)[:0], dir.children)
	if dir.Hash = sha256.Sum256(*buf); dir.Hash != sc.cache[path].hash {
		sc.stale = true
		err = b.put(dir.Hash, *buf)
	}
	return err
}

// some names the first few of some paths, and counts the rest.
func some(paths []string) string {
	const named = 3
	paths = slices.Compact(slices.Sorted(slices.Values(paths)))
	if len(paths) <= named {
		return strings.Join(paths, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(paths[:named], ", "), len(paths)-named)
}

// warnOfGaps names what the scan could not take in whole.
func (sc *scan) warnOfGaps() {
	if len(sc.unreadable) > 0 {
		sc.warn("", "warning: passed over, because you cannot read it or it lies over %d folders deep: %s", maxDepth, some(sc.unreadable))
	}
	if len(sc.restless) > 0 {
		sc.warn("", "warning: read while it was being written: %s", some(sc.restless))
	}
	if len(sc.partialRepos) > 0 {
		sc.warn("record another once git has finished", "warning: a rewind to this checkpoint will leave alone what git kept rewriting: %s", some(sc.partialRepos))
	}
}
