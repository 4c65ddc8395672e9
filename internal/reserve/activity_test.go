package reserve

import (
	"os"
	"slices"
	"testing"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/rules"
	"sbx/profile"
)

func TestObserveSeesARunThatCameAndWent(t *testing.T) {
	root := fspath.RealPath(t.TempDir())
	name := root + "/.vscode"
	activity, err := Observe(profile.Places{State: root + "/state", Workspace: root}, func() error {
		j, err := newJournal(root + "/state/runs")
		if err != nil {
			return err
		}
		l := &Lease{dir: root + "/state/runs", journal: j}
		defer l.End()
		_, err = l.Hold([]fsplan.Point{{Path: name, Outer: rules.Writable, Setup: fsplan.SetupReserve}}, true)
		return err
	})
	if err != nil || !slices.Contains(activity.Placeholders, name) || activity.Running {
		t.Errorf("got %+v, %v", activity, err)
	}
	if _, err := os.Lstat(name); err == nil {
		t.Error("the placeholder is still there")
	}
}
