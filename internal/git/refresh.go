package git

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"path/filepath"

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
	// Size may be 0 where git is not sure of the file. IsSeen is false where it has never found that with the listed content.
	Size               int64
	IsSeen, Executable bool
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
		return statusOf(name, Listed{int64(binary.BigEndian.Uint32(fixed[statSize-4:])), binary.BigEndian.Uint64(fixed) != 0, mode&0o100 != 0})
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
	lock, err := dir.Create("index.lock")
	if err != nil {
		return err
	}
	var st unix.Stat_t
	data, err := editIndex(dir, &st, hashSize, edits)
	if err == nil {
		_, err = lock.Write(data)
	}
	// With its old time, git still compares the content of the files that changed just as the index was written.
	err = errors.Join(err, unix.Fchmod(int(lock.Fd()), uint32(st.Mode)&0o666), lock.Close(), //nolint:unconvert // it is narrower on macOS
		unix.UtimesNanoAt(dir.FD, "index.lock", []unix.Timespec{st.Atim, st.Mtim}, unix.AT_SYMLINK_NOFOLLOW))
	if err != nil {
		return errors.Join(err, unix.Unlinkat(dir.FD, "index.lock", 0))
	}
	return unix.Renameat(dir.FD, "index.lock", dir.FD, "index")
}

func withStatus(fixed []byte, st *unix.Stat_t) (now []byte) {
	mode := int64(binary.BigEndian.Uint32(fixed[modeOffset:]))
	for _, n := range []int64{st.Ctim.Sec, st.Ctim.Nsec, st.Mtim.Sec, st.Mtim.Nsec, int64(st.Dev), int64(st.Ino), mode, int64(st.Uid), int64(st.Gid), st.Size} {
		now = binary.BigEndian.AppendUint32(now, uint32(n))
	}
	return append(now, fixed[statSize:]...)
}

// editIndex returns the index with each entry's start replaced as edits says, unless git has changed that entry meanwhile.
func editIndex(dir *nofollow.Dir, st *unix.Stat_t, hashSize int, edits map[string][]byte) ([]byte, error) {
	f, err := dir.OpenFile("index", st)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxIndex))
	if err != nil || len(data) < hashSize || len(data) == maxIndex {
		return nil, errors.Join(err, errEntry)
	}
	data = data[:len(data)-hashSize]
	for old, now := range edits {
		if i := bytes.Index(data, []byte(old)); i >= 0 && i == bytes.LastIndex(data, []byte(old)) {
			copy(data[i:], now)
		}
	}
	h := sha1.New()
	if hashSize == sha256.Size {
		h = sha256.New()
	}
	h.Write(data)
	return h.Sum(data), nil
}
