package seatbelt

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sbx/internal/rules"
	"sbx/internal/sbpl"
	"sbx/netproxy/hostport"
	"sbx/profile"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still change these
	_ = flag.Set("rapid.checks", "200")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

// No two of the names are the same but for letter case, and none has a
// character outside ASCII where a glob counts characters.
var (
	names = []string{"a", "b", "ab", "a.b", ".aws", ".git", "hooks", ".sbx.json", "[ab]", `q"\`, "x\ny", "(a|b)+$", "{a,b}", "été.b", ".vscode", "vendor", ".claude/skills"}
	globs = []string{"*", "**", "a*", "*.b", "?", "[ab]", "[!a]*", "[a-b]b", "*\"*", "[(-+]*", "ét*"}
)

func drawPath(t *rapid.T, label string, maxLevels int, parts ...[]string) string {
	// Mostly from a few, so that rules and paths meet.
	choices := []*rapid.Generator[string]{rapid.SampledFrom(names[:2])}
	for _, list := range parts {
		choices = append(choices, rapid.SampledFrom(list[:2]), rapid.SampledFrom(list))
	}
	anchor := rapid.SampledFrom([]string{"", "", "", "~/", "../"}).Draw(t, label+" anchor")
	return anchor + strings.Join(rapid.SliceOfN(rapid.OneOf(choices...), 1, maxLevels).Draw(t, label), "/")
}

func TestProfileAgreesWithPolicyOnFiles(t *testing.T) {
	s := newSite(t, "my [project]", ".git/config", ".git/HEAD", "a/b/a.b", "~/.ssh/known_hosts", "~/a/b")
	seen := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		var o profile.Options
		var written []string
		for _, list := range []*[]string{&o.AllowWrite, &o.DenyWrite, &o.AllowRead, &o.AllowRead, &o.DenyRead, &o.Unprotect} {
			for range rapid.IntRange(0, 2).Draw(t, "rules") {
				*list = append(*list, drawPath(t, "rule", 4, names, globs))
			}
			written = append(written, *list...)
		}
		sandbox := rapid.SampledFrom([]string{``, ``, ``, `"presets": ["workspace-only"]`, `"credentials": {"preset": "none"}`, `"filesystem": {"disabled": true}`})
		policy := s.load(t, sandbox.Draw(t, "sandbox"), o)
		j := newJudge(t, policy, Run{})
		for range 60 {
			path := drawPath(t, "path", 4, names)
			if len(written) > 0 && rapid.Bool().Draw(t, "near a rule") {
				fill := rapid.SampledFrom([]string{"a", "b", "a/b"}).Draw(t, "fill")
				path = strings.NewReplacer("**", fill, "*", fill[:1], "?", fill[:1]).Replace(rapid.SampledFrom(written).Draw(t, "near")) +
					rapid.SampledFrom([]string{"", "/a", "/b", "/a/b", "/b/a/a"}).Draw(t, "below")
			}
			path = s.path(path)
			read, write := policy.CheckRead(path), policy.CheckWrite(path)
			if differsByDesign(policy, path) {
				continue
			}
			if j.file("read-data", path) != read.Allowed() || j.file("write-data", path) != write.Allowed() {
				t.Fatalf("%q: the policy says %v and %v, and the profile does not:\n%s", path, read, write, j.text)
			}
			// A hook that only its name protects goes when its repository is deleted.
			if !write.Allowed() && (j.file("write-create", path) || j.file("write-unlink", path) && !policy.Files.Rules.Write(path).Allowed()) {
				t.Fatalf("%q can be made or removed, against %v", path, write)
			}
			seen[fmt.Sprint("read ", read.Verdict, " ", read.Rule.Key)]++
			seen[fmt.Sprint("write ", write.Verdict, " ", write.Rule.Key)]++
		}
	})
	for _, kind := range []string{"read deny --deny-read", "read allow --allow-read", "write allow --allow-write", "write deny --deny-write", "write deny protected path"} {
		if seen[kind] < 20 {
			t.Errorf("too few cases of %q to mean much: %v", kind, seen)
		}
	}
}

// differsByDesign picks out what "git clone" must write, though the policy refuses
// it to all else, and a dependency folder in a dependency's protected name.
func differsByDesign(policy *profile.Policy, path string) bool {
	rules := policy.Files.Rules
	return rules.Write(path).Allowed() && (cloned.MatchString(path) || sandwiched.MatchString(path))
}

var (
	cloned     = regexp.MustCompile(`/\.git(/hooks|/config)?$`)
	sandwiched = regexp.MustCompile(`(?s)/vendor/(.*/)?(\.vscode|\.sbx\.json|\.claude/skills|\.git/hooks)/(.*/)?vendor(/|$)`)
)

// Every pair of shapes, since which rule is the narrower is the hard part.
func TestNarrowerWins(t *testing.T) {
	shapes := []string{"a", "a/b", "a/b/a", "*", "*/b", "a/*/a", "**/a", "**/b", "a/**/b", "**/a/**/b", "**/b/*"}
	paths := []string{"/w"}
	for i := 0; len(paths) < 63; i++ {
		paths = append(paths, paths[i]+"/a", paths[i]+"/b")
	}
	rule := func(effect rules.Effect, text string) *rules.FileRule {
		r, err := rules.NewPathRule(profile.Rule{Text: text}, "/w", "/h")
		must(t, err)
		return &rules.FileRule{PathRule: r, Effect: effect}
	}
	for _, effect := range []rules.Effect{rules.DenyRead, rules.HideStore, rules.Seal, rules.MaskFile} {
		for _, hide := range shapes {
			for _, grant := range shapes {
				rules := rules.NewRuleSet(rule(effect, hide), rule(rules.GrantRead, grant))
				j := newJudge(t, &profile.Policy{Places: profile.Places{Home: "/h", Temp: "/t"}, Files: profile.Files{Rules: rules}}, Run{})
				for _, path := range paths {
					if want := rules.Read(path).Allowed(); j.file("read-data", path) != want {
						t.Fatalf("effect %d on %s, grant %s: reading %s should be %t", effect, hide, grant, path, want)
					}
				}
			}
		}
	}
}

func TestProfileAgreesWithPolicyOnPorts(t *testing.T) {
	s := newSite(t, "project")
	entries := rapid.SliceOfN(rapid.SampledFrom([]string{"localhost", "localhost:80", "127.0.0.1:81", "[::1]:82", "*", "*:80", "a.test", "a.test:83"}), 0, 3)
	localhost, _ := hostport.ParseHost("localhost")
	rapid.Check(t, func(t *rapid.T) {
		policy := s.load(t, "", profile.Options{AllowHosts: entries.Draw(t, "allow"), DenyHosts: entries.Draw(t, "deny")})
		j := newJudge(t, policy, Run{ProxyPort: ExamplePort})
		for port := uint16(80); port < 85; port++ {
			want := policy.Network.CheckConnect(hostport.Target{Host: localhost, Port: port}).Allowed()
			if j.allows(dial(port, true)) != want || j.allows(dial(port, false)) {
				t.Fatalf("port %d should be %t on loopback, and closed elsewhere:\n%s", port, want, j.text)
			}
		}
		if !j.allows(dial(ExamplePort, true)) {
			t.Fatalf("the proxy is closed:\n%s", j.text)
		}
	})
}

func dial(port uint16, loopback bool) sbpl.Request {
	return sbpl.Request{Operation: "network-outbound", Remote: sbpl.Address{Port: port, Loopback: loopback}}
}
