package proc

import (
	"fmt"
	"os"
	"syscall"
)

// BinaryAt identifies a program's file, as no other build or copy of it would be. It is "" if there is none.
func BinaryAt(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	st := info.Sys().(*syscall.Stat_t)
	return fmt.Sprint(st.Dev, st.Ino, info.Size(), info.ModTime().UnixNano())
}
