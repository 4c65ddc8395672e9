package sbx

import (
	"sbx/bwrap"
	"sbx/internal/backend"
	"sbx/profile"
)

func newBackend(env profile.Environ) backend.Backend { return bwrap.New(env) }
