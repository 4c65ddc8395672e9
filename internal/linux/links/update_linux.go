package links

import (
	"bytes"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// copyFile puts a copy of a file or a link at its name, in one step. flags are those of that rename.
func (f *Follower) copyFile(p place, host *entry, flags uint) error {
	const draft = "draft"
	remove(f.Drafts, draft, false)
	if err := writeDraft(f.Drafts, draft, p.Host, host); err != nil {
		return err
	} else if flags == 0 && !isUntouched(p.Own, host.name, p.Below[host.name].Shown) { // a command has come meanwhile
		return unix.EEXIST
	}
	err := unix.Renameat2(f.Drafts, draft, p.Own, host.name, flags)
	if errors.Is(err, unix.EINVAL) { // as on NFS
		err = unix.Linkat(f.Drafts, draft, p.Own, host.name, 0)
		remove(f.Drafts, draft, false)
	}
	if err == nil {
		f.note(p, host, asCopy)
	}
	return err
}

func writeDraft(drafts int, draft string, dir int, host *entry) error {
	if host.kind() == unix.S_IFLNK {
		return errors.Join(unix.Symlinkat(readLink(dir, host.name), drafts, draft), host.giveTime(drafts, draft))
	}
	source, err := openRegular(dir, host.name, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer source.Close()
	fd, err := open(drafts, draft, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	dest := os.NewFile(uintptr(fd), draft)
	defer dest.Close()
	if _, err := dest.ReadFrom(io.LimitReader(source, host.Size)); err != nil {
		return err
	}
	return host.applyTo(fd)
}

// openRegular opens nothing else, since merely opening a FIFO or a device has effects.
func openRegular(dir int, name string, flags int) (*os.File, error) {
	held, err := open(dir, name, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(held)
	if st, _ := stampAt(held, ""); st.kind() != unix.S_IFREG {
		return nil, ErrNotUsers
	}
	fd, err := unix.Open(fdPath(held), flags|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// update passes a change of the host's on to the copy, unless a command has made that its own.
func (f *Follower) update(p place, host *entry, r *record) {
	switch {
	case !isUntouched(p.Own, host.name, r.Shown):
		return
	case host.Size > 2*entryAllowance.bytes:
	case r.Source.isSameFile(host.stamp) && rewrite(p.Pair, host) == nil:
		f.note(p, host, asCopy)
		return
	case f.copyFile(p, host, 0) == nil:
		return
	}
	f.withdraw(p, host.name, false)
	f.showFile(p, host)
}

// rewrite changes a copy in place, as the host has changed the original, so that "tail -f" follows it.
func rewrite(p Pair, host *entry) error {
	source, err := openRegular(p.Host, host.name, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer source.Close()
	dest, err := openRegular(p.Own, host.name, unix.O_RDWR)
	if err != nil {
		return err
	}
	defer dest.Close()
	var now, before [32 << 10]byte
	for at := int64(0); at < host.Size; at += int64(len(now)) {
		n, _ := source.ReadAt(now[:min(int64(len(now)), host.Size-at)], at) // if it has shrunk meanwhile, the next look sees that
		if had, _ := dest.ReadAt(before[:n], at); !bytes.Equal(now[:n], before[:had]) {
			if _, err := dest.WriteAt(now[:n], at); err != nil {
				return err
			}
		}
	}
	return errors.Join(dest.Truncate(host.Size), host.applyTo(int(dest.Fd())))
}

// isUntouched reports whether a copy is as it was made, and nothing has it open for writing.
func isUntouched(dir int, name string, made stamp) bool {
	if now, _ := stampAt(dir, name); now != made {
		return false
	}
	f, err := openRegular(dir, name, unix.O_RDONLY)
	if err != nil {
		return true // it is a link
	}
	defer f.Close() // which ends the lease
	_, err = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	return !errors.Is(err, unix.EAGAIN)
}
