package reserve

import (
	"os"
	"slices"
	"testing"

	"sbx/profile"
)

func TestObserveSeesARunThatCameAndWent(t *testing.T) {
	root := profile.RealPath(t.TempDir())
	name := root + "/.vscode"
	activity, err := Observe(profile.Places{State: root + "/state", Workspace: root}, func() error {
		j, err := newJournal(root + "/state/runs")
		if err != nil {
			return err
		}
		l := &Lease{dir: root + "/state/runs", journal: j}
		defer l.End()
		_, err = l.Hold([]profile.Point{{Path: name, Outer: profile.Writable, Setup: profile.SetupReserve}}, true)
		return err
	})
	if err != nil || !slices.Contains(activity.Placeholders, name) || activity.Running {
		t.Errorf("got %+v, %v", activity, err)
	}
	if _, err := os.Lstat(name); err == nil {
		t.Error("the placeholder is still there")
	}
}
