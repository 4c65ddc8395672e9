package fspath

import (
	"errors"
	"io"
	"os"
	"strings"
)

// PinPrefix starts the name of an empty directory that a run puts in a
// placeholder, to keep another run from removing that.
const PinPrefix = ".sbx-pin-"

// IsPlaceholder reports whether dir, newly opened, could be a sandbox's
// reservation of its name: it holds nothing but pins.
func IsPlaceholder(dir *os.File) (bool, error) {
	for {
		names, err := dir.Readdirnames(1)
		if errors.Is(err, io.EOF) {
			return true, nil
		} else if err != nil || !strings.HasPrefix(names[0], PinPrefix) {
			return false, err
		}
	}
}

// IsReserved reports whether the directory at path is a placeholder, or has just gone as one does.
func IsReserved(path string) bool {
	dir, err := OpenDir(path)
	if err != nil {
		return IsAbsent(err)
	}
	defer dir.Close()
	vacant, err := IsPlaceholder(dir)
	return vacant || IsAbsent(err)
}
