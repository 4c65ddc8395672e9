package fspath

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// Identity tells what is at path from all that was or will be, wherever it moves. APFS never uses an inode number again.
func Identity(path string) string {
	var st unix.Stat_t
	if unix.Lstat(path, &st) != nil {
		return ""
	}
	return fmt.Sprint(st.Ino)
}
