package bwrap

import (
	"embed"

	"sbx/bwrap/internal/filter"
)

//go:generate go run -tags generator ./internal/genfilter filters

//go:embed filters/*.bpf
var filters embed.FS

func filterProgram(arch string, v filter.Variant) ([]byte, error) {
	return filters.ReadFile("filters/" + v.File(arch))
}
