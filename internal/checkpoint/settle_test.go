package checkpoint

import (
	"os"
	"testing"
)

// A file that is renamed between the listing and the reading would be in the checkpoint under neither name.
func TestCaptureOfAWorkspaceThatChangesUnderIt(t *testing.T) {
	policy, write := workspace(t, "")
	s, err := Open(policy, nil)
	must(t, err)
	defer s.Close()
	sc, b := s.newScan(nil), &batch{store: s}
	must(t, sc.list())
	must(t, os.Rename(policy.Places.Workspace+"/src/small", policy.Places.Workspace+"/moved"))
	must(t, sc.capture(b))
	c, err := sc.commit(b, "")
	if must(t, err); c.Changing != "" {
		t.Errorf("%s has held still since", c.Changing)
	}
	write("moved", "new")
	rewindAndCheck(t, policy, map[string]string{"moved": "old"})
}
