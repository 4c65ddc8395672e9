package git

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/nofollow"
)

// A Seen is a regular file of a checkout: its content, and its status from before that was read.
type Seen struct {
	Data []byte
	Stat unix.Stat_t
}

// Refresh does for some files what "git update-index --refresh" does: where gitDir's index has
// the same content, it takes their status. Some of git's commands take any other status for a local change.
func Refresh(gitDir string, files map[string]Seen) error {
	hashSize := HashSize(gitDir)
	return restat(gitDir, hashSize, func(name, fixed []byte) *unix.Stat_t {
		if f, ok := files[string(name)]; ok && itemOf(fixed).Object == (&Objects{hashSize: hashSize}).Name("blob", f.Data) {
			return &f.Stat
		}
		return nil
	})
}

// A Listed is what an index says of a regular file.
type Listed struct {
	// Size is 0 where git has yet to look at the file.
	Size       int64
	Executable bool
}

// Restat gives the regular files in gitDir's index the status that statusOf returns, if any. Git takes a file
// that has this status for unchanged, and compares the content of one that has another of the same size.
func Restat(gitDir string, statusOf func(name []byte, listed Listed) *unix.Stat_t) error {
	return restat(gitDir, HashSize(gitDir), func(name, fixed []byte) *unix.Stat_t {
		const stageBits = 0x3000
		mode := binary.BigEndian.Uint32(fixed[modeOffset:])
		if mode&unix.S_IFMT != unix.S_IFREG || binary.BigEndian.Uint16(fixed[len(fixed)-2:])&stageBits != 0 {
			return nil
		}
		return statusOf(name, Listed{int64(binary.BigEndian.Uint32(fixed[statSize-4:])), mode&0o100 != 0})
	})
}

func restat(gitDir string, hashSize int, statusOf func(name, fixed []byte) *unix.Stat_t) error {
	edits := map[string][]byte{}
	_, err := walkIndex(filepath.Join(gitDir, "index"), hashSize, func(name, fixed []byte) {
		if st := statusOf(name, fixed); st != nil {
			if now := withStatus(fixed, st); !bytes.Equal(now, fixed) {
				edits[string(fixed)] = now
			}
		}
	})
	if err != nil || len(edits) == 0 {
		return err
	}
	dir, err := nofollow.OpenTop(gitDir, nofollow.Read)
	if err != nil {
		return err
	}
	defer dir.Close()
	return editIndex(dir, hashSize, edits)
}

func withStatus(fixed []byte, st *unix.Stat_t) (now []byte) {
	mode := int64(binary.BigEndian.Uint32(fixed[modeOffset:]))
	for _, n := range []int64{st.Ctim.Sec, st.Ctim.Nsec, st.Mtim.Sec, st.Mtim.Nsec, int64(st.Dev), int64(st.Ino), mode, int64(st.Uid), int64(st.Gid), st.Size} {
		now = binary.BigEndian.AppendUint32(now, uint32(n))
	}
	return append(now, fixed[statSize:]...)
}

// editIndex replaces each entry's start as edits says, unless git has changed that entry meanwhile.
//
// It writes in place and takes no index.lock, on which any git that ran just then would fail. Git never changes an
// index but by replacing it, so none of its work can be lost. One that reads meanwhile finds each entry at its
// place, and at worst a status that makes it compare the content. Only one that verifies the checksum, as fsck does, can fail.
func editIndex(dir *nofollow.Dir, hashSize int, edits map[string][]byte) error {
	fd, err := unix.Openat(dir.FD, "index", unix.O_RDWR|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), "index")
	defer f.Close()
	// Against another run's edit. That run may have been stopped, so the wait is short.
	for began := time.Now(); errors.Is(unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK); time.Sleep(time.Millisecond) {
		if time.Since(began) > time.Second {
			return unix.EWOULDBLOCK
		}
	}
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() < int64(hashSize) || info.Size() >= maxIndex {
		return errors.Join(err, errEntry)
	}
	data := make([]byte, info.Size()-int64(hashSize), info.Size())
	if _, err := f.ReadAt(data, 0); err != nil {
		return err
	}
	first := len(data)
	for old, now := range edits {
		if i := bytes.Index(data, []byte(old)); i >= 0 && i == bytes.LastIndex(data, []byte(old)) {
			copy(data[i:], now)
			first = min(first, i)
		}
	}
	if first == len(data) {
		return nil
	}
	h := sha1.New()
	if hashSize == sha256.Size {
		h = sha256.New()
	}
	h.Write(data)
	_, err = f.WriteAt(h.Sum(data)[first:], int64(first))
	// With its old time, git still compares the content of the files that changed just as the index was written.
	written := unix.NsecToTimeval(info.ModTime().Truncate(time.Microsecond).UnixNano())
	return errors.Join(err, unix.Futimes(fd, []unix.Timeval{written, written}))
}
