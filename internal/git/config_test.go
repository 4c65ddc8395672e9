package git

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

var samples = []string{
	"[core]\n\tbare = false\n[Remote \"Or\\\"ig\"]\n\tURL = https://a.test/x.git ; note\n",
	"\ufeff[core] fsmonitor = x\r\n[a.B]\r\nflag\r\n",
	"[user]\nname = \" A  B \" C\\\n D # \\\n[core]\npager = \"a#b\\n\"",
	"[user] name = x\r[core] pager = y\n",
}

// The parser decides what is safe, so it must see what git sees.
func TestParseAgreesWithGit(t *testing.T) {
	for _, sample := range samples {
		config, err := ParseConfig([]byte(sample))
		if err != nil {
			t.Fatalf("%q: %v", sample, err)
		}
		for _, text := range []string{sample, string(config.Bytes())} {
			git := exec.Command("git", "config", "--file", "-", "--list", "--name-only")
			git.Env, git.Dir, git.Stdin = []string{"HOME=" + t.TempDir()}, t.TempDir(), strings.NewReader(text)
			out, err := git.Output()
			var keys []string
			for _, e := range config {
				keys = append(keys, e.Key())
			}
			if want := strings.Fields(string(out)); err != nil || !slices.Equal(keys, want) {
				t.Errorf("%q: got %q, git says %q (%v)", text, keys, want, err)
			}
		}
	}
}

func FuzzConfigRoundTrip(f *testing.F) {
	for _, s := range samples {
		f.Add([]byte(s))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		config, err := ParseConfig(data)
		if err != nil || len(config) == 0 || config[0].Section == "" {
			return
		}
		if again, err := ParseConfig(config.Bytes()); err != nil || !slices.Equal(config, again) {
			t.Fatalf("%+v came back as %+v (%v)", config, again, err)
		}
	})
}

func TestInert(t *testing.T) {
	for line, want := range map[string]bool{
		`[user] name = A`:                            true,
		`[core] fsmonitor = x`:                       false,
		`[alias] st = !x`:                            false,
		`[include] path = x`:                         false,
		`[remote "o"] url = https://a.test/x`:        true,
		`[remote "o"] url = git@a.test:x`:            true,
		`[remote "o"] url = /safe`:                   true,
		`[remote "o"] url = file:///safe`:            true,
		`[remote "o"] url = ./planted`:               false,
		`[remote "o"] url = ext::sh -c x`:            false,
		`[remote "o"] url = helper://x`:              false,
		`[remote "o"] uploadpack = x`:                false,
		`[branch "m"] remote = planted`:              false,
		`[branch "m"] remote = o` + "\n" + remoteDef: true,
	} {
		config, err := ParseConfig([]byte(line))
		if err != nil || config.Inert(config[0], func(path string) bool { return path == "/safe" }) != want {
			t.Errorf("%s: want %v (%v)", line, want, err)
		}
	}
}

const remoteDef = `[remote "o"] url = ssh://a.test/x`

func TestARemoteKeepsItsAddresses(t *testing.T) {
	const a, b, closed = "url = ssh://a.test/x\n", "url = ssh://b.test/x\n", "pushurl = DISABLED\n"
	for _, c := range []struct{ before, after, want string }{
		{a + closed, a, "remote.o.pushurl"},
		{a, a + closed, "remote.o.pushurl"},
		{a + b, b, "remote.o.url"},
		{a + b, b + a, "remote.o.url"},
		{a, "", "remote.o.url"},
		{a + closed, a + closed + "prune = true", ""},
		{"", a + b, ""},
	} {
		before, _ := ParseConfig([]byte(`[remote "o"]` + c.before))
		after, _ := ParseConfig([]byte(`[remote "o"]` + c.after))
		if got := RiskyChange(before, after, func(string) bool { return true }); got != c.want {
			t.Errorf("from %q to %q: got %q, want %q", c.before, c.after, got, c.want)
		}
	}
}
