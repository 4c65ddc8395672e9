package profile

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestLocks(t *testing.T) {
	const opener = `{"sandbox": {
		"excludedCommands": ["docker"], "enableWeakerNestedSandbox": true,
		"network": {"allowedDomains": ["a.test"], "httpProxyPort": 8080, "allowUnixSockets": ["~/sock"]},
		"filesystem": {"allowWrite": ["~/out", "~/secret/w"], "allowRead": ["~/plain", "~/secret/r", "~/link", "~/*.txt"]}
	}, "permissions": {"allow": ["WebFetch(domain:b.test)", "Edit(~/edit)"], "additionalDirectories": ["~/dir", "~/secret/d"]}}`
	const (
		hosts    = "a.test 8080 WebFetch(domain:b.test) "
		writes   = "~/out ~/secret/w Edit(~/edit) "
		inSecret = "~/secret/r ~/link ~/*.txt "
		admin    = hosts + writes + inSecret + "docker true ~/sock ~/dir ~/secret/d"
	)
	for _, tt := range []struct {
		name, file, lock, repo, dropped string
	}{
		{"none", flagJSON, `{}`, sbxJSON, ""},
		{"managed requires the sandbox", managedJSON, inSandbox(`"allowUnsandboxedCommands": false`), sbxJSON, admin},
		{"--settings requires it", flagJSON, inSandbox(`"allowUnsandboxedCommands": false`), localJSON, admin},
		{"the user cannot", userSbxJSON, inSandbox(`"allowUnsandboxedCommands": false`), sbxJSON, ""},
		{"managed domains only", managedJSON, inNetwork(`"allowManagedDomainsOnly": true`), sbxJSON, admin},
		{"managed domains bind --settings", managedJSON, inNetwork(`"allowManagedDomainsOnly": true`), flagJSON, hosts},
		{"only managed can say so", flagJSON, inNetwork(`"allowManagedDomainsOnly": true`), sbxJSON, ""},
		{"a denied host", flagJSON, inPermissions(`"deny": ["WebFetch(domain:x.test)"]`), sbxJSON, "8080"},
		{"a request rule", managedJSON, inNetwork(`"ask": ["x.test"]`), sbxJSON, "8080"},
		{"the user's denied host", userSbxJSON, inNetwork(`"deniedDomains": ["x.test"]`), sbxJSON, ""},
		{"strictAllowlist", userSbxJSON, inNetwork(`"strictAllowlist": true`), sbxJSON, hosts},
		{"a hidden path", managedJSON, inFilesystem(`"denyRead": ["/elsewhere"]`), sbxJSON, inSecret + "~/secret/w ~/secret/d"},
		{"workspace only", userSbxJSON, inPermissions(`"blockReadsOutsideWorkingDirectories": true`), sbxJSON, writes + inSecret + "~/plain"},
		{"managed read paths", managedJSON, inFilesystem(`"allowManagedReadPathsOnly": true`), flagJSON, inSecret + "~/plain"},
		{"managed exclusions", managedJSON, inSandbox(`"allowManagedExcludedCommandsOnly": true`), flagJSON, "docker"},
		{"managed rules", managedJSON, `{"allowManagedPermissionRulesOnly": true}`, flagJSON, "WebFetch(domain:b.test) Edit(~/edit)"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s := newSite(t, layout{userJSON: inFilesystem(`"denyRead": ["~/secret"]`), tt.file: tt.lock, tt.repo: opener})
			s.must(os.Symlink("secret/r", s.path("home/link")))
			var got []string
			for _, e := range s.trusted().merged().Entries {
				if e.File == s.path(tt.repo) && e.Ignored != "" {
					got = append(got, e.Text)
					s.contains(e.Ignored, "locked by", s.path(tt.file))
				}
			}
			slices.Sort(got)
			if want := slices.Sorted(strings.FieldsSeq(tt.dropped)); !slices.Equal(slices.Compact(got), want) {
				t.Errorf("dropped %q, want %q", got, want)
			}
		})
	}
}

func TestAllowUnsandboxedCommands(t *testing.T) {
	no, yes := inSandbox(`"allowUnsandboxedCommands": false`), inSandbox(`"allowUnsandboxedCommands": true`)
	if !newSite(t, layout{userJSON: no, projectJSON: yes}).trusted().merged().Permissions.NoUnsandboxed {
		t.Error("the project's true beat the user's false")
	}
	s := newSite(t, layout{flagJSON: no, managedJSON: yes, sbxJSON: inNetwork(`"allowedDomains": ["a.test"]`)}).trusted()
	if s.expect("connect a.test allow"); s.merged().Permissions.NoUnsandboxed {
		t.Error("--settings beat managed settings")
	}
}

func TestDisablingFileRules(t *testing.T) {
	for managed, want := range map[string]bool{
		`{}`:                                  true,
		inNetwork(`"deniedDomains": ["a"]`):   true,
		inFilesystem(`"denyWrite": []`):       false,
		inCredentials(`"preset": "standard"`): false,
		inCredentials(`"files": [{"path": "~/a", "mode": "deny"}]`): false,
	} {
		s := newSite(t, layout{userJSON: inFilesystem(`"disabled": true`), managedJSON: managed})
		if got := s.merged().Files.Disabled; got != want {
			t.Errorf("under %s: Disabled = %v", managed, got)
		}
		if s.opts.Env = s.opts.Env.With("1", scrubVariable); s.merged().Files.Disabled {
			t.Errorf("Disabled under %s", scrubVariable)
		}
	}
}

func TestCarveOutNeedsNoTrust(t *testing.T) {
	s := newSite(t, layout{
		userJSON:    inFilesystem(`"denyRead": ["~/secret"]`),
		managedJSON: inSandbox(`"allowUnsandboxedCommands": false`),
		sbxJSON:     inFilesystem(`"denyRead": ["~/"], "allowRead": ["."]`),
		"home/a":    "", "home/secret/a": "", "home/project/a": "", "home/.aws/a": "",
	})
	s.expect("read home/project/a allow", "read home/a deny")
	if got := s.notices(); got != "" {
		t.Errorf("notices: %s", got)
	}
	s.write(managedJSON, "{}")
	s.write(sbxJSON, inFilesystem(`"denyRead": ["~/"], "allowRead": ["~/secret/a", "~/.aws"]`))
	s.expect("read home/secret/a deny", "read home/.aws/a deny")
	s.trusted().expect("read home/secret/a allow", "read home/.aws/a deny")
}
