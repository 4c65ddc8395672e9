// Package early does what must come before the rest of sbx is initialised. It must import as little as package shortcut does.
package early

import (
	"sbx/internal/selfpipe"
	"sbx/internal/shortcut"
)

func init() {
	// Go would double the main goroutine's stack several times in a run. To move one it reads the tables of every
	// function on it, from pages of the program that nothing else needs. Now it is nearly empty.
	grow(false)
	selfpipe.Allowed = true
	shortcut.Take()
	startSandbox()
}

// grow has a large frame, which it touches only if told to.
//
//go:noinline
func grow(touch bool) (last byte) {
	if touch {
		var room [40 << 10]byte
		return ends(&room)
	}
	return 0
}

//go:noinline
func ends(room *[40 << 10]byte) byte { return room[0] + room[len(room)-1] }
