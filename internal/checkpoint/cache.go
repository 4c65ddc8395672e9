package checkpoint

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A stamp changes whenever a file does: no command can set a ctime. The zero stamp matches nothing.
type stamp struct{ inode, size, mtime, ctime uint64 }

func stampOf(st *unix.Stat_t) stamp {
	return stamp{st.Ino, uint64(st.Size), uint64(st.Mtim.Nano()), uint64(st.Ctim.Nano())}
}

func appendStamp(b []byte, s stamp) []byte {
	return appendNumbers(b, s.inode, s.size, s.mtime, s.ctime)
}

func (d *decoder) stamp() stamp { return stamp{d.number(), d.number(), d.number(), d.number()} }

// settled reports whether a change after the moment would get another
// timestamp. They advance by clock ticks.
func (s stamp) settled(moment time.Time) bool { return s.precedes(moment.Add(-25 * time.Millisecond)) }

// precedes reports whether the last change came before a moment of [fileTime].
// It allows no margin, which would cost a second pass after every `git status`.
func (s stamp) precedes(moment time.Time) bool {
	if s.ctime%uint64(10*time.Millisecond) == 0 { // the file system rounds, by up to two seconds
		moment = moment.Add(-3 * time.Second)
	}
	return int64(s.ctime) < moment.UnixNano()
}

// A cache spares reading the files that one checkpoint read and that have kept
// their stamps. It is keyed by the absolute path of a directory. Losing it costs only time.
//
// The file holds a zero, with which none of format 1 began, the format, that
// checkpoint's ID, each directory's path, hash, stamp, attributes and files, and a CRC.
type cache map[string]cachedDir

type cachedDir struct {
	hash Hash
	// attrs are the directory's own, for as long as it has that stamp.
	stamp stamp
	attrs Attrs
	// files holds the name, stamp, hash and attributes of each, in order.
	files []byte
}

func (s *Store) loadCache() cache {
	data, _ := os.ReadFile(s.path(cacheFile)) // it is optional
	end := len(data) - crc32.Size
	if end < 0 || crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]) {
		return nil
	}
	d := decoder{rest: data[:end]}
	if d.number() != 0 || d.number() != format {
		return nil
	}
	if _, err := s.readRecord(ID(d.number())); err != nil {
		return nil // its objects may have been pruned with it
	}
	if u, _ := loadJSON[usage](s, usageFile); u.Shape != s.shape() { // a missing one differs
		return nil // something else has deleted objects
	}
	c := cache{}
	for len(d.rest) > 0 {
		path := string(d.text())
		c[path] = cachedDir{hash: d.hash(), stamp: d.stamp(), attrs: attrsOf(d.text()), files: d.text()}
	}
	return c
}

// shape changes whenever an object is added or deleted.
func (s *Store) shape() uint32 {
	var stamps []byte
	for i := range 256 {
		var st unix.Stat_t
		_ = unix.Lstat(fmt.Sprintf("%s/%02x", s.path(objectsDir), i), &st) // one that is missing counts as zeros
		stamps = appendNumbers(stamps, st.Ino, uint64(st.Ctim.Nano()))
	}
	return crc32.ChecksumIEEE(stamps)
}

// recall gives the files that have not changed their hashes, and marks the others.
func (c cachedDir) recall(entries []Entry) {
	d := decoder{rest: c.files}
	var name, attrs []byte
	var known stamp
	var hash Hash
	for i := range entries {
		e := &entries[i]
		if e.Kind != File {
			continue
		}
		for string(name) < e.Name && len(d.rest) > 0 {
			name, known, hash, attrs = d.text(), d.stamp(), d.hash(), d.text()
		}
		e.Hash, e.Attrs, e.unread = hash, attrsOf(attrs), string(name) != e.Name || known != e.stamp
	}
}

func (s *Store) saveCache(id ID, roots []Entry) error {
	data := appendNumbers(nil, 0, format, uint64(id))
	var files []byte
	var add func(path string, dir *Entry)
	add = func(path string, dir *Entry) {
		files = files[:0]
		for i := range dir.children {
			if e := &dir.children[i]; e.Kind == File && e.stamp != (stamp{}) {
				files = appendStamp(appendText(files, e.Name), e.stamp)
				files = appendText(append(files, e.Hash[:]...), e.Attrs.text())
			}
		}
		data = append(appendText(data, path), dir.Hash[:]...)
		data = appendText(appendStamp(data, dir.stamp), dir.Attrs.text())
		data = append(appendNumbers(data, uint64(len(files))), files...)
		for i := range dir.children {
			if e := &dir.children[i]; e.Kind == Dir {
				add(path+"/"+e.Name, e)
			}
		}
	}
	for i := range roots {
		add(roots[i].Name, &roots[i])
	}
	return s.replace(s.path(cacheFile), binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)), expendable)
}

// distrustCache makes the next checkpoint read every file, which mends the objects that it shares with them.
func (s *Store) distrustCache() { os.Remove(s.path(cacheFile)) }
