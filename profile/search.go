package profile

import (
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/rules"
)

// DenyRule is the Key of the rules in permissions.deny.
const DenyRule = "permissions.deny"

// HiddenIn returns the outermost hidden paths beneath a real directory. Some may be absent.
func (p *Policy) HiddenIn(dir string) (outermost []string) {
	var hidden []string
	for _, point := range p.Files.Points {
		if point.Access == rules.Hidden && point.Path != dir && fspath.Within(point.Path, dir) {
			hidden = append(hidden, point.Path)
		}
	}
	slices.SortFunc(hidden, fspath.Compare)
	for _, path := range hidden {
		if len(outermost) == 0 || !fspath.Within(path, outermost[len(outermost)-1]) {
			outermost = append(outermost, path)
		}
	}
	return outermost
}
