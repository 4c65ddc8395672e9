package seatbelt

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"sbx/internal/rules"
	"sbx/internal/sbpl"
	"sbx/profile"
)

func TestEveryProtectedNameAgreesAtAnyDepth(t *testing.T) {
	// The workspace's own parents count neither as names nor as dependency folders.
	s := newSite(t, "vendor/.cursor/project", ".git/config", ".git/HEAD")
	policy := s.load(t, "", profile.Options{AddDirs: []string{"target/added"}, Unprotect: []string{"lifted", "**/.zed"}})
	j := newJudge(t, policy, Run{})
	dirs := []string{"a/b/c", "vendors", "lifted/a", "target/added/a", policy.Places.Temp}
	for _, folder := range rules.DependencyFolders {
		dirs = append(dirs, "a/"+strings.ReplaceAll(folder, "*", ".old")+"/b")
	}
	for _, name := range rules.Names(rules.InSandbox) {
		paths := []string{"a/" + name + "x", "a/x" + name, "a/" + name + "/node_modules/" + name}
		for _, dir := range dirs {
			paths = append(paths, dir+"/"+name)
		}
		for _, path := range paths {
			if want := policy.CheckWrite(s.path(path)).Allowed(); j.file("write-create", s.path(path)) != want {
				t.Errorf("making %s should be %t", path, want)
			}
		}
		if open := !slices.Contains(rules.Names(rules.AtAnyDepth), name); j.file("write-create", s.path("a/"+strings.ToUpper(name))) != open {
			t.Errorf("making %s in upper case should be %t", name, open)
		}
	}
}

func TestRepositoriesAtAnyDepth(t *testing.T) {
	s := newSite(t, "project")
	j := newJudge(t, s.load(t, "", profile.Options{}), Run{})
	for name, want := range map[string]bool{
		"a/b/.git/hooks/pre-commit": false, "a/.GIT/Hooks/x": false, "a/.git/hooks/vendor/x": false, "a/.git/commondir": false, "a/.git/config.worktree": false,
		// What a clone or a new worktree needs.
		"a/.git": true, "a/.git/config": true, "a/.git/hooks": true, "a/.git/hooks/update.sample": true, "a/.git/worktrees/w/commondir": true,
		"a/.git/refs/heads/hooks/x": true, "node_modules/a/.git/hooks/x": true, "src/hooks/x": true,
		".git/hooks/pre-commit": true, // which is moved aside when the run ends
	} {
		if j.file("write-create", s.path(name)) != want || j.file("write-data", s.path(name)) != want || !j.file("write-unlink", s.path(name)) {
			t.Errorf("%s: writing should be %t, and removing allowed", name, want)
		}
	}
	for name, want := range map[string]bool{"a/.claude": false, "a/.github": false, "a/.git/hooks": false, "a/other": true, "vendor/.claude": true} {
		if j.allows(sbpl.Request{Operation: "file-write-create", Path: s.path(name), Type: "SYMLINK"}) != want || !j.file("write-create", s.path(name)) {
			t.Errorf("%s: a directory should be allowed, and a link %t", name, want)
		}
	}
}

func TestNothingIsMadeForAnAbsentName(t *testing.T) {
	s := newSite(t, "project", ".kiro/hooks/x")
	policy := s.load(t, "", profile.Options{})
	j := newJudge(t, policy, Run{})
	if made := MissingParents(policy); made != nil || !j.file("write-create", s.path(".github")) || j.file("write-create", s.path(".github/hooks")) {
		t.Errorf("want .github left to the command, but for its hooks; the launcher makes %q", made)
	}
	if loose := Unpinned(policy); !slices.Contains(loose, s.path(".github/hooks")) || j.file("write-unlink", s.path(".kiro")) {
		t.Errorf("want an absent name swept, and the parent of one that exists pinned: %q", loose)
	}
}

func TestNestedRepositoriesAddLittle(t *testing.T) {
	const count = minCrowd - 2
	long := strings.Repeat("long-name", 20)
	files := []string{long + "/.git/HEAD"}
	for i := range count {
		files = append(files, fmt.Sprintf("repo%d/.git/config", i), fmt.Sprintf("repo%d/.vscode/x", i))
	}
	empty, s := newSite(t, "project"), newSite(t, "project", files...)
	base := len(newJudge(t, empty.load(t, "", profile.Options{}), Run{}).text)
	j := newJudge(t, s.load(t, "", profile.Options{}), Run{})
	if each := (len(j.text) - base) / count; each > 200 {
		t.Errorf("each repository adds %d bytes to %d", each, base)
	}
	for _, repo := range []string{"repo0", "repo77", "REPO97", long} {
		for name, want := range map[string]bool{"": false, "/.git": false, "/.git/config": false, "/.git/hooks": false, "/.git/index": true, "/src": true, "x": true} {
			if j.file("write-unlink", s.path(repo+name)) != want {
				t.Errorf("removing %s should be %t", repo+name, want)
			}
		}
	}
	t.Log(base, len(j.text))
}

func TestTheProfileDoesNotGrowWithACrowdOfRepositories(t *testing.T) {
	var sizes []int
	for _, count := range []int{0, 150, 600} {
		files := []string{"plain/x"}
		for i := range count {
			files = append(files, fmt.Sprintf("repo%d/.git/config", i))
		}
		s := newSite(t, "project", files...)
		j := newJudge(t, s.load(t, "", profile.Options{}), Run{})
		if sizes = append(sizes, len(j.text)); count == 0 {
			continue
		}
		for _, repo := range []string{"repo0", "REPO149"} {
			for name, want := range map[string]bool{"": false, "/.git": false, "/.git/config": false, "/.git/hooks": false, "/.git/index": true, "/src": true} {
				if j.allows(sbpl.Request{Operation: "file-write-unlink", Path: s.path(repo + name), Type: "DIRECTORY"}) != want {
					t.Errorf("removing %s should be %t", repo+name, want)
				}
			}
		}
		if !j.file("write-unlink", s.path("README")) || !j.file("write-create", s.path("plain/clone/.git/config")) || j.file("write-data", s.path("repo1/.git/config")) {
			t.Error("want files beside the repositories and a clone further down to be free, and their configuration closed")
		}
	}
	// The names of the sites differ in length.
	if sizes[1]-sizes[0] > 4000 || sizes[2]-sizes[1] > 1000 {
		t.Errorf("with 0, 150 and 600 repositories, the profile has %d bytes", sizes)
	}
}
