package confine

import (
	"slices"
	"testing"
)

func TestMode(t *testing.T) {
	for name, c := range map[string]struct {
		host  Host
		needs Needs
		want  Variant
	}{
		"the newest kernel":      {Host{LandlockABI: 9}, Needs{}, Variant{SocketsLandlock, FilesGated}},
		"a listed socket":        {Host{LandlockABI: 9}, Needs{ListsSockets: true}, Variant{SocketsListed, FilesGated}},
		"traced":                 {Host{LandlockABI: 3}, Needs{Trace: true}, Variant{SocketsBrokered, FilesTraced}},
		"before Linux 5.19":      {Host{LandlockABI: 1, Repeats: true}, Needs{}, Variant{SocketsBrokered, FilesPlain}},
		"the listener is taken":  {Host{LandlockABI: 3, NoListener: "taken"}, Needs{}, Variant{SocketsRefused, FilesPlain}},
		"the host's /proc":       {Host{LandlockABI: 3}, Needs{NoGate: "set", HostProc: true}, Variant{SocketsRefused, FilesPlain}},
		"nested user namespaces": {Host{}, Needs{NoGate: "set", AllSockets: true, UserNamespaces: true}, Variant{SocketsOpen, FilesNested}},
	} {
		m := c.host.Mode(c.needs)
		if m.Filter != c.want || m.Gated() != c.want.Gated() || !slices.Contains(Variants(), m.Filter) {
			t.Errorf("%s: got %+v, want %v", name, m, c.want)
		}
	}
}
