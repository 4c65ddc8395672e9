package hook

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestParseLineFindsExactlyTheCommand(t *testing.T) {
	quote := func(s string) string { return "'" + strings.ReplaceAll(s, "'", `'"'"'`) + "'" }
	pieces := []string{"'", `"`, `'"'"'`, " ", "a", "\n", `\`, " && eval ", "eval 'ls'", " < /dev/null", reportsDir, "/tmp/x-cwd"}
	random := rand.New(rand.NewPCG(1, 2))
	text := func() (s string) {
		for range random.IntN(8) {
			s += pieces[random.IntN(len(pieces))]
		}
		return s
	}
	for range 20_000 {
		command, file := text(), "/"+text()+"/claude-1-cwd"
		script := "{ eval 'x'; } && eval " + quote(command) + []string{"", " < /dev/null"}[random.IntN(2)]
		if got, want := ParseLine(script+reportsDir+quote(file)), (Line{script, command, file}); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	if got := ParseLine("eval ls < /dev/null && pwd -P >| /tmp/claude-1-cwd"); got != (Line{"eval ls < /dev/null", "ls", "/tmp/claude-1-cwd"}) {
		t.Errorf("a bare word gives %q", got)
	}
	for _, odd := range []string{"", "'", "ls", `eval "a b" && pwd -P >| /claude-1-cwd`, "eval a b && pwd -P >| /claude-1-cwd", "eval ls && pwd -P >| claude-1-cwd", "eval ls && pwd -P >| /x"} {
		if got := ParseLine(odd); got != (Line{Script: odd, Command: odd}) {
			t.Errorf("%q gives %q", odd, got)
		}
	}
}
