package shell

import (
	"context"
	"flag"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

var lines = flag.Int("lines", 200, "how many random lines bash runs")

// Whatever bash runs for a line that a rule could allow is among its written commands.
func TestAgreesWithBash(t *testing.T) {
	pieces := []string{
		"aa", "bb", "cc", "aa ", "bb ", "cc ", " ", ";", "\n", "&&", "|", "'", `"`, `\`, "\\\n", " \\\n", "#", " #", "$(", ")", "(", "`", "${v:-", "}", "{ ", "; }", "$", "$'",
		"<<E\n", "<<'E'\n", "<<-E\n", "\nE\n", "\tE", "E", "<<<", "v=", "$v", "\t", "\r", "!", "=", ",", "{", "<(", "$((", "[", "]",
	}
	dir := t.TempDir()
	log := filepath.Join(dir, "log")
	random := rand.New(rand.NewPCG(1, 2))
	seen := 0
	for tried := 0; tried < *lines; {
		var text string
		for range 3 + random.IntN(10) {
			text += pieces[random.IntN(len(pieces))]
		}
		line := Parse(text)
		var names []string
		vouched := line.Err == nil && line.Opaque == ""
		for _, c := range line.Written() {
			if len(c.Words) > 0 {
				names, vouched = append(names, c.Words[0].Value), vouched && c.Words[0].Literal()
			}
		}
		if !vouched {
			continue
		}
		tried++
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		bash := exec.CommandContext(ctx, "bash", "--norc", "-c", `PATH=/none; command_not_found_handle() { printf '%s\0' "$1" >> log; }; eval " $0"`, text)
		bash.Dir, bash.Env = dir, []string{"HOME=" + dir}
		_, _ = bash.CombinedOutput() // only what it ran matters
		cancel()
		ran, _ := os.ReadFile(log)
		os.Remove(log)
		for name := range strings.FieldsFuncSeq(string(ran), func(r rune) bool { return r == 0 }) {
			if seen++; !slices.Contains(names, name) {
				t.Errorf("for %q bash ran %q, which is not among %q", text, name, names)
			}
		}
	}
	if seen < *lines/4 {
		t.Errorf("bash ran only %d commands", seen)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a=1 env -S 'b c' | sh -c \"$@\" <<E\n$(x)\nE", "sed -e s/a/b/ {a,b}; git -c alias.x=!y x", `find . -exec sudo -u \; > "${x:-~}"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, c := range Parse(text).Commands {
			c.ReadOnly()
			c.Files()
			c.IsFileWork()
			args := Values(c.Words)
			if joined := Join(args); len(args) > 0 && !strings.ContainsAny(joined, "\r\x00") && strings.ToValidUTF8(joined, "") == joined {
				if again := Parse(joined).Written(); len(again) > 0 && Parse(joined).Err == nil && !slices.Equal(Values(again[0].Words), args) {
					t.Errorf("%q, joined as %q, reads as %q", args, joined, Values(again[0].Words))
				}
			}
		}
	})
}
