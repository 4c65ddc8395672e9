package sbx

import (
	"sbx/internal/backend"
	"sbx/profile"
	"sbx/seatbelt"
)

func newBackend(profile.Environ) backend.Backend { return seatbelt.Backend{} }

func prepareBackend(profile.Environ, profile.Backend) backend.Backend { return seatbelt.Backend{} }

// Backend returns the back end that a sandbox would have on this host.
func Backend(*profile.Policy, profile.Environ) (_ profile.Backend, lack error) {
	return profile.Seatbelt, nil
}
