package bwrap

import "embed"

//go:generate go run -tags generator ./internal/genfilter filters

//go:embed filters/*.bpf
var filters embed.FS
