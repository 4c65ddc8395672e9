package seatbelt

import (
	"testing"

	"sbx/internal/fspath"
	"sbx/internal/sbpl"
	"sbx/profile"
)

func TestOnlyFilesCanBeCloned(t *testing.T) {
	s := newSite(t, "project", "src/a", "~/.ssh/id")
	for _, sandbox := range []string{``, `"filesystem": {"disabled": true}`} {
		j := newJudge(t, s.load(t, sandbox, profile.Options{}), Run{})
		if j.allows(sbpl.Request{Operation: "file-clone", Path: s.home, Type: "DIRECTORY"}) || !j.file("clone", s.path("src/a")) {
			t.Errorf("{%s}: want a file cloned, and no directory", sandbox)
		}
	}
}

func TestNamesInAHiddenDirectoryCannotBeConfirmed(t *testing.T) {
	s := newSite(t, "project", "~/.ssh/known_hosts")
	policy := s.load(t, "", profile.Options{DenyRead: []string{"~/private", "**/keys"}, AllowRead: []string{"~/private/a/b/open", "~/private/c/*/open"}})
	j := newJudge(t, policy, Run{Readable: []string{s.path("~/private/bin/sbx")}})
	for name, want := range map[string]bool{
		"~/private": true, "~/.ssh": true, "x/keys": true, "x": true, fspath.Parent(policy.Places.Temp): true,
		"~/private/a": true, "~/private/a/b": true, "~/private/a/b/open/x": true, "~/private/c/any": true, "~/private/bin": true,
		"~/private/d": false, "~/private/a/d": false, "~/private/c/any/d": false, "~/.ssh/clients": false, "x/keys/d": false,
	} {
		if j.allows(sbpl.Request{Operation: "file-read-metadata", Path: s.path(name), Type: "DIRECTORY"}) != want {
			t.Errorf("stat of the directory %s should be %t", name, want)
		}
	}
}

func TestAStoreThatAppearsLaterIsClosed(t *testing.T) {
	s := newSite(t, "project", "~/notes")
	j := newJudge(t, s.load(t, "", profile.Options{AllowRead: []string{"~/.boto"}}), Run{})
	for name, want := range map[string]bool{"~/.gsutil/credstore": false, "~/.gsutils": true, "~/.boto": true} {
		if j.file("read-data", s.path(name)) != want {
			t.Errorf("reading %s should be %t", name, want)
		}
	}
}
