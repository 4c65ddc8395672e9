package seatbelt

import (
	"testing"

	"sbx/profile"
)

func TestNegatedRule(t *testing.T) {
	s := newSite(t, "project")
	policy := s.load(t, `"enabled": true}, "permissions": {"deny": ["Read(.env.*)", "Read(!.env.example)"]`, profile.Options{})
	j := newJudge(t, policy, Run{})
	for name, want := range map[string]bool{".env.example": true, "a/.env.example": true, ".env.local": false, ".env.d/.env.example": false} {
		if j.file("read-data", s.path(name)) != want {
			t.Errorf("reading %s should be %t", name, want)
		}
	}
}
