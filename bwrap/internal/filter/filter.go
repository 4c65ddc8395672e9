// Package filter names the seccomp filters that the generator builds and init loads.
package filter

// Sockets says how a filter treats Unix sockets.
type Sockets string

const (
	// SocketsOpen allows Unix sockets and AF_VSOCK.
	SocketsOpen Sockets = "open"
	// SocketsLandlock allows Unix sockets, because Landlock judges each connection.
	SocketsLandlock Sockets = "landlock"
	// SocketsRefused allows only connected pairs.
	SocketsRefused Sockets = "refused"
)

// A Variant is one filter. Each is whole, since a stack of them would be slower to load.
type Variant struct {
	Sockets        Sockets
	UserNamespaces bool
}

// Variants returns every Variant.
func Variants() []Variant {
	var all []Variant
	for _, sockets := range []Sockets{SocketsOpen, SocketsLandlock, SocketsRefused} {
		all = append(all, Variant{sockets, false}, Variant{sockets, true})
	}
	return all
}

// File returns the name of the variant's program for a GOARCH.
func (v Variant) File(arch string) string {
	name := arch + "-" + string(v.Sockets)
	if v.UserNamespaces {
		name += "-userns"
	}
	return name + ".bpf"
}
