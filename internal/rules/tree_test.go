package rules

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var (
	someNames = []string{"a", "b", "ab", "aab", "ba", "abab", "é", "aé", "[ab]", "*", "a]", "\xff", "{a,b}", `a\`}
	someGlobs = append([]string{
		"**", "**", "a*", "*b", "*a*", "a*b", "*a*b*", "?", "a?", "?*?", "[!a]", "[a-b]b", "[b-a]", "*[é]", "[]a]", "[a]]", "[!]a]", "a**b", "[", "*\xfe", `*\`,
	}, someNames...)
)

func pick(rng *rand.Rand, from []string, most int) (picked []string) {
	for range rng.IntN(most + 1) {
		picked = append(picked, from[rng.IntN(len(from))])
	}
	return picked
}

func someDenies(rng *rand.Rand, top string) (denies []*FileRule) {
	for range 1 + rng.IntN(4) {
		p := Pattern{Base: filepath.Join(top, filepath.Join(pick(rng, someNames, 1)...)), Glob: pick(rng, someGlobs, 3)}
		if len(p.Glob) > 0 && p.Glob[len(p.Glob)-1] == "**" {
			p.Glob = append(p.Glob, "a")
		}
		denies = append(denies, &FileRule{PathRule: PathRule{Pattern: p}, Effect: DenyWrite})
	}
	return denies
}

func TestIndexAgreesWithEachPattern(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	somePath := func() string { return "/" + strings.Join(pick(rng, someNames, 3), "/") }
	covered := 0
	for range 5000 {
		denies := someDenies(rng, "/")
		set := NewRuleSet(denies...)
		for range 10 {
			path, other := somePath(), somePath()
			depths := map[*FileRule]int{}
			for r, depth := range set.covering(path) {
				depths[r] = depth + 1
				covered++
			}
			mentioned := false
			for _, r := range denies {
				if got, want := depths[r]-1, r.depth(path); got != want {
					t.Fatalf("%q on %q: the depth is %d, want %d", r.Pattern, path, got, want)
				} else if path != other && r.differs(path, other) && !set.DiffersBeneath(path, other) {
					t.Fatalf("%q differs beneath %q and %q", r.Pattern, path, other)
				} else if r.Matches(path) && !set.LeadsThrough(path) {
					t.Fatalf("%q leads through %q", r.Pattern, path)
				}
				name := filepath.Base(path)
				mentioned = mentioned || len(r.Glob) == 0 && filepath.Base(r.Base) == name || len(r.Glob) > 0 && MatchName(r.Glob[len(r.Glob)-1], name)
			}
			if path != "/" && set.Mentions(filepath.Base(path)) != mentioned {
				t.Fatalf("%q: mentioned is not %v", path, mentioned)
			}
		}
	}
	if covered < 5000 {
		t.Errorf("only %d paths were covered", covered)
	}
}

func TestWalkFindsWhatEachPatternMatches(t *testing.T) {
	rng, top := rand.New(rand.NewPCG(3, 4)), t.TempDir()
	top, _ = filepath.EvalSymlinks(top)
	var paths []string
	for range 60 {
		dir := filepath.Join(top, filepath.Join(pick(rng, someNames[:10], 3)...))
		if err := os.MkdirAll(dir, 0o755); err != nil {
			t.Fatal(err)
		}
		for ; dir != top && !slices.Contains(paths, dir); dir = filepath.Dir(dir) {
			paths = append(paths, dir)
		}
	}
	for range 200 {
		globs := slices.DeleteFunc(someDenies(rng, top), func(r *FileRule) bool { return len(r.Glob) == 0 })
		found := Walk(globs...)
		for _, r := range globs {
			for _, path := range paths {
				if got := slices.ContainsFunc(found, func(m Match) bool { return m.Rule == r && m.Path == path }); got != r.Matches(path) {
					t.Fatalf("%q on %q: found is %v", r.Pattern, path, got)
				}
			}
		}
	}
}

func TestNegations(t *testing.T) {
	deep := func(name string) Pattern { return Pattern{Base: "/w", Glob: []string{"**", name}} }
	set := NewRuleSet(&FileRule{PathRule: PathRule{Pattern: deep(".env*"), Unless: []Pattern{deep(".env.example")}}, Effect: DenyRead})
	for path, want := range map[string]bool{
		"/w/.env": false, "/w/.env.example": true, "/w/a/.env.example": true, "/w/.env.example/x": true,
		"/w/.env.d/.env.example": false, "/w/.env.example/.env": false,
	} {
		if set.Read(path).Allowed() != want {
			t.Errorf("%s: readable is not %v", path, want)
		}
	}
}

func TestDeniedIn(t *testing.T) {
	set := NewRuleSet()
	for _, path := range []string{"/w/a/x", "/w/a.b", "/w/a", "/w/ab/x", "/w"} {
		set.Add(&FileRule{PathRule: Literal(Rule{}, path), Effect: DenyWrite})
	}
	if got := fmt.Sprint(set.DeniedIn("/w/a"), set.DeniedIn("/w/c")); got != "[/w/a /w/a/x] []" {
		t.Error(got)
	}
}

func TestRememberedAnswersFollowTheRules(t *testing.T) {
	set := NewRuleSet()
	for i := range 2 * manyGlobs {
		path := fmt.Sprint("/a/", i)
		before := set.Read(path).Allowed()
		set.Add(&FileRule{PathRule: PathRule{Pattern: Pattern{Base: "/", Glob: []string{"**", fmt.Sprint(i)}}}, Effect: DenyRead})
		if !before || set.Read(path).Allowed() || set.Read(path).Allowed() {
			t.Errorf("%s should be open before its rule, and closed after", path)
		}
	}
}
