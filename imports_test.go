package sbx_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Each row says what the packages at or beneath a path may not depend on, directly or not.
var forbiddenImports = map[string][]string{
	"sbx/internal":         {"sbx", "sbx/bwrap", "sbx/landlock", "sbx/seatbelt", "sbx/cmd"},
	"sbx/bwrap":            {"sbx", "sbx/seatbelt", "sbx/internal/launch"},
	"sbx/landlock":         {"sbx", "sbx/bwrap", "sbx/seatbelt", "sbx/internal/launch"},
	"sbx/seatbelt":         {"sbx", "sbx/bwrap", "sbx/internal/launch", "sbx/internal/linux"},
	"sbx/internal/launch":  {"sbx/internal/linux"},
	"sbx/internal/backend": {"sbx/internal/launch", "sbx/internal/linux"},
	"sbx/profile":          {"sbx", "sbx/bwrap", "sbx/seatbelt", "sbx/internal/backend", "sbx/internal/linux"},
	"sbx/netproxy":         {"sbx", "sbx/profile", "sbx/internal/rules", "sbx/internal/egress"},
	"sbx/internal/rules":   {"sbx/profile", "sbx/internal/git"},
	// These must be initialised before nearly all others.
	"sbx/cmd/sbx/internal/early": {"unicode", "reflect"},
	"sbx/internal/linux/gate":    {"sbx/internal/git", "sbx/internal/linux/repos", "sbx/profile"},
}

func TestImportDirections(t *testing.T) {
	within := func(path, top string) bool {
		return path == top || top != "sbx" && top != "unicode" && strings.HasPrefix(path, top+"/")
	}
	seen := map[string]bool{}
	for _, system := range []string{"linux", "darwin"} {
		list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...")
		list.Env = append(list.Environ(), "GOOS="+system)
		out, err := list.Output()
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(out)) {
			words := strings.Fields(line)
			for top, forbidden := range forbiddenImports {
				if !within(words[0], top) {
					continue
				}
				seen[top] = true
				for _, dep := range words[1:] {
					if slices.ContainsFunc(forbidden, func(f string) bool { return within(dep, f) }) {
						t.Errorf("on %s, %s depends on %s", system, words[0], dep)
					}
				}
			}
		}
	}
	if len(seen) != len(forbiddenImports) {
		t.Errorf("some rows name no package: only %v do", seen)
	}
}
