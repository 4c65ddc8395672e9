package mount

import (
	"testing"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/rules"
	"sbx/profile"
)

func TestAHiddenFileOpensNothingBeneathIt(t *testing.T) {
	for kind, want := range map[fspath.Kind]int{fspath.Dir: 2, fspath.File: 1} {
		plan := NewPlan([]fsplan.Point{
			{Path: "/", Access: rules.ReadOnly, Kind: fspath.Dir},
			{Path: "/keys", Access: rules.Hidden, Kind: kind},
			{Path: "/keys/public", Access: rules.ReadOnly, Kind: fspath.File},
		}, nil, profile.Isolation{})
		if len(plan.Mounts) != want || plan.Mounts[0].Access != rules.Hidden {
			t.Errorf("a hidden path of kind %v has the mounts %+v", kind, plan.Mounts)
		}
	}
}
