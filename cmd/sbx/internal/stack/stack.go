// Package stack gives the main goroutine room enough for a run, while its stack is still nearly empty.
// Go would otherwise double it several times, and to move a stack it reads the tables of every
// function on it, from pages of the program that nothing else needs. That takes a tenth of a start.
package stack

// Packages are initialised in the order of their names, as far as their imports allow. This one has none, so it comes before nearly all.
func init() { grow(false) }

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
