package held

import "golang.org/x/sys/unix"

func openRealDir(path string) (int, error) {
	return unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW_ANY|unix.O_CLOEXEC, 0)
}

func exchange(dir1 int, name1 string, dir2 int, name2 string) error {
	return unix.RenameatxNp(dir1, name1, dir2, name2, unix.RENAME_SWAP)
}

func renameToNew(dir1 int, name1 string, dir2 int, name2 string) error {
	return unix.RenameatxNp(dir1, name1, dir2, name2, unix.RENAME_EXCL)
}
