package profile

// A Backend is a way to build a sandbox.
type Backend string

// The back ends. The settings can pin one of Linux's two.
const (
	Bubblewrap Backend = "bubblewrap"
	Landlock   Backend = "landlock"
	Seatbelt   Backend = "seatbelt"
)
