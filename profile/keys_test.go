package profile

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func fixture(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// filled lists the fields that the settings have changed.
func filled(p *Policy) (set, unset []string) {
	for _, part := range []any{p.Files, p.Network, p.Credentials, p.Isolation, p.Permissions} {
		for field, value := range reflect.ValueOf(part).Fields() {
			name := reflect.TypeOf(part).Name() + "." + field.Name
			if value.IsZero() || value.Kind() == reflect.Slice && value.Len() == 0 {
				unset = append(unset, name)
			} else {
				set = append(set, name)
			}
		}
	}
	return set, unset
}

func TestEveryKeyReachesThePolicy(t *testing.T) {
	s := newSite(t, layout{managedJSON: fixture(t, "every-key.json")})
	p := s.merged()
	_, unset := filled(p)
	for _, name := range unset {
		// Files also has fields that only resolving fills.
		if !strings.HasPrefix(name, "Files.") && name != "Network.Ask" && name != "Network.Exchanges" && name != "Network.forAgent" && name != "Credentials.Defaults" {
			t.Errorf("%s is not set", name)
		}
	}
	set, _ := filled(p)
	s.contains(strings.Join(set, " "), "Files.AllowWrite", "Files.DenyWrite", "Files.AllowRead", "Files.DenyRead", "Files.WorkingDirs", "Files.Unprotect",
		"Files.UnixSockets", "Files.Disabled", "Files.ShowCredentialStores", "Files.WorkspaceOnlyReads", "Files.SearchDepth")
	if len(p.Notices) != 1 || !strings.Contains(p.Notices[0].Text, "cannot evaluate") || len(p.IgnoreViolations) != 1 || p.Permissions.DefaultMode != "default" {
		t.Errorf("notices %v, silences %v, mode %q", p.Notices, p.IgnoreViolations, p.Permissions.DefaultMode)
	}
	if got := p.Network.TLSTerminate.CAKey; got != s.path("home/ca.key") {
		t.Errorf("CAKey = %q", got)
	}
	if shown, _ := json.Marshal(p.Entries); strings.Contains(string(shown), "hunter2") || !strings.Contains(p.Network.ParentProxy.HTTP, "hunter2") {
		t.Errorf("the proxy's password is shown, or lost: %s", shown)
	}
}

// Whatever key is added, a repository that is not trusted can only tighten with it.
func TestWhatARepositoryCanSet(t *testing.T) {
	const tighten = "Files.DenyWrite Files.DenyRead Files.SettingsFiles Files.WorkspaceOnlyReads " +
		"Network.Deny Network.AskRequests Network.DenyRequests Network.DeniedAddresses Credentials.DenyEnv Credentials.OnlyEnv " +
		"Permissions.Ask Permissions.Deny Permissions.NoBypassMode Permissions.NoAutoMode Permissions.NoWritesOutside Permissions.NoUnsandboxed"
	for _, file := range []string{projectJSON, sbxJSON, localJSON} {
		s := newSite(t, layout{file: fixture(t, "every-key.json")})
		if set, _ := filled(s.merged()); strings.Join(set, " ") != tighten {
			t.Errorf("%s sets %v", file, set)
		}
		trusted := s.trusted().merged()
		trusted.Network.AllowRequests = slices.DeleteFunc(trusted.Network.AllowRequests, RequestRule.IsDownload)
		set, unset := filled(trusted)
		s.contains(strings.Join(set, " "), "Network.Allow ", "Files.WorkingDirs", "Isolation.AllUnixSockets", "Permissions.ExcludedCommands", "Permissions.Allow")
		s.contains(strings.Join(unset, " "), "Files.Unprotect", "Files.Disabled", "Files.ShowCredentialStores", "Network.Strict", "Network.TLSTerminate",
			"Network.ParentProxy", "Network.AllowRequests", "Credentials.MaskEnv", "Credentials.MaskFiles", "Isolation.Backend", "Isolation.BwrapPath", "Isolation.NestedUserNamespaces", "Isolation.AppleEvents")
	}
}

func TestDenyBeatsMask(t *testing.T) {
	entry := func(mode string) string { return `{"name": "TOKEN", "mode": "` + mode + `"}` }
	s := newSite(t, layout{userJSON: inCredentials(`"envVars": [` + entry("mask") + `]`)})
	if got := s.load().Credentials; len(got.MaskEnv) != 1 {
		t.Errorf("no mask: %+v", got)
	}

	s.write(sbxJSON, inCredentials(`"envVars": [`+entry("deny")+`]`))
	if got := s.load().Credentials; len(got.DenyEnv) != 1 || len(got.MaskEnv) != 1 || !got.MaskEnv[0].Withheld {
		t.Errorf("a repository's deny did not withhold the secret: %+v", got)
	}

	s.write(userSbxJSON, inCredentials(`"envVars": [`+entry("deny")+`]`))
	if got := s.load().Credentials; len(got.MaskEnv) != 0 {
		t.Errorf("a deny did not win: %+v", got)
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	for text, want := range map[string][]string{
		"":                                      {".sbx.json: the file is empty"},
		"\n\n" + inFilesystem(`"denyReed": []`): {`.sbx.json:3: unknown key "denyReed"`, `did you mean "denyRead"?`},
		inFilesystem(`"denyread": []`):          {`did you mean "denyRead"?`},
		inSandbox(`"denyRead": []`):             {`it belongs at "filesystem.denyRead"`},
		inFilesystem(`"deniedDomains": []`):     {`it belongs at "sandbox.network.deniedDomains"`},
		inFilesystem(`"denyRead": [""]`):        {"empty path"},
		inFilesystem(`"deny": [{"path": "a", "until": "noon"}]`):           {`unknown key "until"`},
		inNetwork(`"allowedDomains": ["https://me:pw@a.test/x"]`):          {`"https://***@a.test/x": a URL stands where a host belongs`, `write "a.test"`},
		inNetwork(`"deniedDomains": ["a.test/x"]`):                         {`write "a.test"`},
		inNetwork(`"deniedDomains": [".a.test"]`):                          {`write "*.a.test"`},
		inNetwork(`"deniedDomains": ["a.test:0"]`):                         {"invalid port"},
		inNetwork(`"deniedResolvedAddresses": ["a.test"]`):                 {"not an IP address"},
		inNetwork(`"tlsTerminate": {"caKeyPath": "k"}`):                    {"go together"},
		inSandbox(`"presets": ["pyton"]`):                                  {`did you mean "python"?`},
		inCredentials(`"envVars": [{"name": "A=secret", "mode": "deny"}]`): {`"A": not the name of a variable`},
		inCredentials(`"files": [{"path": "a"}]`):                          {`lacks the key "mode"`},
		inPermissions(`"allow": ["WebFetch(domain:https://a.test/x)"]`):    {"write WebFetch(domain:a.test)"},
		inPermissions(`"deny": ["Read(.env"]`):                             {"not a valid rule"},
		inPermissions(`"deny": ["read(.env)"]`):                            {"capital letter"},
	} {
		s := newSite(t, layout{sbxJSON: text})
		s.contains(s.refusal(), append(want, ".sbx.json:")...)
	}
}

func TestOddSettingsAreNoted(t *testing.T) {
	for text, want := range map[string]string{
		`{"model": 1, "hooks": {"x": [], "x": []}, "env": {}, "$schema": ""}`: "",
		inSandbox(`"enabled": false`):                                         "",
		inPermissions(`"allow": ["Bash(make *)", "Read(~/x)"]`):               "",
		inSandbox(`"somethingNew": 1`):                                        `.sbx.json:1: unknown key "somethingNew" is ignored`,
		`{"sandbx": {}}`:                                                      `did you mean "sandbox"?`,
		`{"network": {}}`:                                                     `it belongs at "sandbox.network"`,
		inFilesystem(`"denyRead": ["$DATA/x"]`):                               "nothing is expanded",
		inFilesystem(`"denyRead": [".env ", "$HOME/x"]`):                      "",
		inPermissions(`"allow": ["Bash()"]`):                                  "not a valid rule",
		inPermissions(`"deny": ["Write(.env)"]`):                              "only Edit(...) rules",
		inNetwork(`"strictAllowlist": true`):                                  "only user settings",
	} {
		got := newSite(t, layout{sbxJSON: text}).notices()
		if (got == "") != (want == "") || !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%s: notices %q, want %q", text, got, want)
		}
	}
}

func TestPresets(t *testing.T) {
	presets, err := Presets()
	if err != nil || len(presets) == 0 {
		t.Fatal(presets, err)
	}
	for _, preset := range presets {
		s := newSite(t, nil)
		s.opts.Presets = []string{preset.Name}
		if p := s.merged(); len(p.Entries) == 0 || preset.Description == "" || p.Entries[0].Key != "preset "+preset.Name {
			t.Errorf("%+v gives %+v", preset, p.Entries)
		}
	}
	s := newSite(t, layout{sbxJSON: inSandbox(`"presets": ["npm", "workspace-only"]`), "home/notes": "", "home/project/a": ""})
	s.expect("connect registry.npmjs.org ask", "read home/notes deny", "read home/project/a allow")
	s.trusted().expect("connect registry.npmjs.org allow", "connect pypi.org ask")
}

func TestPresetsOpenOnlyTheirDownloads(t *testing.T) {
	s := newSite(t, layout{sbxJSON: inSandbox(`"presets": ["go"]`)})
	s.expect("connect storage.googleapis.com ask")
	p := s.trusted().merged()
	for req, want := range map[Request]Verdict{
		{Path: "/proxy-golang-org-prod/a.zip"}: Allow, {Path: "/proxy-golang-org-prod/a.zip", Write: true}: Ask, {Path: "/proxy-golang-org-prod2/a.zip"}: Ask,
	} {
		if req.Target = s.target("storage.googleapis.com:443"); p.Network.CheckRequest(req).Verdict != want {
			t.Errorf("%+v: want %s", req, want)
		}
	}
	// A record from a release whose preset had no downloads still holds.
	if record := p.grants(widens); strings.Contains(fmt.Sprint(record), "storage.") {
		t.Errorf("the record of trust holds %v", record)
	}
}
