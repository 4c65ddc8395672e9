package held

import (
	"golang.org/x/sys/unix"

	"sbx/internal/nofollow"
)

func openRealDir(path string) (int, error) {
	return nofollow.OpenPath(unix.AT_FDCWD, path, unix.O_PATH|unix.O_DIRECTORY)
}

func exchange(dir1 int, name1 string, dir2 int, name2 string) error {
	return unix.Renameat2(dir1, name1, dir2, name2, unix.RENAME_EXCHANGE)
}

func renameToNew(dir1 int, name1 string, dir2 int, name2 string) error {
	return unix.Renameat2(dir1, name1, dir2, name2, unix.RENAME_NOREPLACE)
}
