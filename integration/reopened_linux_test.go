package integration

import "testing"

func TestRemovalWhereAHiddenPlaceIsReopened(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("secret", "")
	flags := []string{"--deny-read", w.root, "--allow-read", ".", "--deny-read", "secret"}
	w.run("mkdir d; touch d/file; rm d/file; rmdir d", flags...).ok()
	w.run("rm secret", flags...).fails()
}
