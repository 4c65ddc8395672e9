package fspath

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// FetchName returns the path that a system call puts at the address it is given.
func FetchName(call func(buffer int) error) (string, error) {
	buffer := new([unix.PathMax]byte)
	var pinner runtime.Pinner
	pinner.Pin(buffer)
	defer pinner.Unpin()
	err := call(int(uintptr(unsafe.Pointer(buffer))))
	return unix.ByteSliceToString(buffer[:]), err
}
