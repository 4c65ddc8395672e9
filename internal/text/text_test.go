package text

import (
	"os/exec"
	"testing"
)

func TestEscape(t *testing.T) {
	if got, want := Escape("é \x1b[2J\n\xff\u202e"), `é \x1b[2J\n\xff\u202e`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestQuoteSurvivesAShell(t *testing.T) {
	for _, s := range []string{"", "plain/x", "a b", "it's", "$(echo x)", "~", "a*b", "two\nlines"} {
		out, err := exec.Command("/bin/sh", "-c", "printf %s "+Quote(s)).Output()
		if err != nil || string(out) != s {
			t.Errorf("%q came back as %q (%v)", s, out, err)
		}
	}
}
