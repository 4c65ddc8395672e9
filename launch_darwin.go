package sbx

import (
	"sbx/internal/backend"
	"sbx/profile"
	"sbx/seatbelt"
)

func newBackend(profile.Environ) backend.Backend { return seatbelt.Backend{} }
