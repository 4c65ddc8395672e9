package secrets

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"sbx/internal/fspath"
	"sbx/internal/rules"
	"sbx/netproxy/hostport"
	"sbx/profile"
)

const token = "ghp_0123456789abcdefghijABCDEFGHIJ012345"

func host(name string) hostport.Host {
	h, _ := hostport.ParseHost(name)
	return h
}

func onlyTo(pattern string) []hostport.Pattern {
	p, _ := hostport.ParsePattern(pattern)
	return []hostport.Pattern{p}
}

// maskVariable masks $V for a.test.
func maskVariable(m profile.Mask, value string) (*Vault, error) {
	m.Text, m.InjectHosts = "V", onlyTo("a.test")
	return Open(&profile.Policy{Credentials: profile.Credentials{MaskEnv: []profile.Mask{m}}}, profile.Environ{"V=" + value})
}

func jwt(payload string) string {
	encode := func(s string) string { return base64.RawURLEncoding.EncodeToString([]byte(s)) }
	return encode(`{"alg":"HS256"}`) + "." + encode(payload) + "." + encode("a signature of thirty-two bytes.")
}

func TestPlaceholders(t *testing.T) {
	const random = `[A-Z2-7]`
	for _, c := range []struct {
		mask        profile.Mask
		value, want string
	}{
		{profile.Mask{}, token, `ghp_` + random + `{36}`},
		{profile.Mask{}, "\ufeffp@ss w/rd!\r\n", "\ufeff" + random + `{10}\r\n`},
		{profile.Mask{}, "", ""},
		{profile.Mask{Extract: `://[^:]+:([^@]+)@`}, "pg://é:password1@db", `pg://é:` + random + `{9}@db`},
		{profile.Mask{Extract: `(?<=:)([^:@]+)(?=@)`}, "pg://é:password1@db", `pg://é:` + random + `{9}@db`},
		{profile.Mask{Extract: `k=(.*)`}, "k=password1\r\nk=password2\r\n", `(k=` + random + `{9}\r\n){2}`},
		{profile.Mask{Extract: `(?<secret>\w{9})(?<end>;)`}, "password1;", random + `{9};`},
		{profile.Mask{Extract: `k=(\w+)`}, "k=password1 password1", `k=` + random + `{9} ` + random + `{9}`},
		{profile.Mask{Extract: `k=(\w+)`, KeepDuplicates: true}, "k=password1 password1", `k=` + random + `{9} password1`},
		{profile.Mask{Extract: `k=(\w+)`, OnExtractNoMatch: "warn"}, "password1", "password1"},
		{profile.Mask{JWT: true}, jwt(`{"sub":"somebody"}`), `eyJhbGciOiJIUzI1NiJ9\.[\w-]+\.[\w-]+`},
	} {
		v, err := maskVariable(c.mask, c.value)
		if err != nil {
			t.Fatal(err)
		}
		shown, set := v.Env.Lookup("V")
		if !set || len(shown) != len(c.value) || !regexp.MustCompile("^"+c.want+"$").MatchString(shown) {
			t.Errorf("%q shows as %q", c.value, shown)
		}
		if to, other := v.Injector(host("a.test")).Replace(shown), v.Injector(host("b.test")).Replace(shown); to != c.value || other != shown {
			t.Errorf("%q is sent as %q, and elsewhere as %q", c.value, to, other)
		}
	}
}

func TestJWTClaims(t *testing.T) {
	const payload = `{"exp": 1900000000, "key": "the-real-api-key", "name": "somebody", "in": {"key": "x"}}`
	for claims, want := range map[string]string{
		"":    `^{"exp":1900000000,"sub":"[A-Z2-7]+"}$`,
		"key": `^{"exp": 1900000000, "key": "[A-Z2-7]{16}", "name": "somebody", "in": {"key": "x"}}$`,
	} {
		m := profile.Mask{JWT: true}
		if claims != "" {
			m.Claims = []string{claims}
		}
		v, err := maskVariable(m, jwt(payload))
		if err != nil {
			t.Fatal(err)
		}
		parts := strings.Split(v.Env.Get("V"), ".")
		got, _ := base64.RawURLEncoding.DecodeString(parts[1])
		if !json.Valid(got) || !regexp.MustCompile(want).Match(got) || strings.HasSuffix(jwt(payload), parts[2]) {
			t.Errorf("maskClaims %q: %s, signed %s", claims, got, parts[2])
		}
	}
}

func TestEveryJWTOfAFileCounts(t *testing.T) {
	m := profile.Mask{JWT: true, Claims: []string{"key"}, File: rules.Pattern{Base: "/file"}}
	with, without := jwt(`{"key":"the-real-api-key"}`), jwt(`{"sub":"somebody"}`)
	v := &Vault{policy: &profile.Policy{}}
	if shown, visible, err := v.mask(m, "a: "+with+"\nb: "+with); err != nil || !visible || strings.Contains(shown, with) {
		t.Errorf("shown as %q: %v", shown, err)
	}
	if _, visible, _ := v.mask(m, with+"\n"+without); visible {
		t.Error("a token that could not be masked is in sight")
	}
}

func TestWhatCannotBeMaskedIsHiddenOrRefused(t *testing.T) {
	for _, m := range []profile.Mask{{Extract: `x(y)`}, {Extract: `x(y)`, OnExtractNoMatch: "deny"}, {JWT: true}} {
		if v, err := maskVariable(m, token); err != nil || len(v.Env) > 0 {
			t.Errorf("%+v is not hidden: %v", m, err)
		}
	}
	for want, m := range map[string]profile.Mask{
		"matches nothing": {Extract: `x(y)`, OnExtractNoMatch: "error"}, "needs a group": {Extract: `ghp`}, "extract: ": {Extract: `(`}, "fewer than 8": {Extract: `(ghp)`},
		"named and unnamed": {Extract: `(?<a>.{20})(.{20})`},
	} {
		if _, err := maskVariable(m, token); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), token[4:]) {
			t.Errorf("%+v: %v, want %s", m, err, want)
		}
	}
}

func TestFiles(t *testing.T) {
	dir := fspath.RealPath(t.TempDir())
	policy := &profile.Policy{Files: profile.Files{Rules: rules.NewRuleSet()}}
	for name, content := range map[string]string{"text": token, "binary": token + "\xff", "large": token + strings.Repeat(" ", maxFileSize), "absent": "", ".": ""} {
		if content != "" {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		policy.Credentials.MaskFiles = append(policy.Credentials.MaskFiles, profile.Mask{File: rules.Pattern{Base: filepath.Join(dir, name)}})
	}
	v, err := Open(policy, nil)
	if err != nil {
		t.Fatal(err)
	}
	if runtime.GOOS != "linux" {
		if len(v.Files) > 0 {
			t.Errorf("copies that cannot be shown: %v", v.Files)
		}
	} else if shown := v.Files[dir+"/text"]; len(v.Files) != 1 || len(shown) != len(token) || shown == token || len(v.Notices) != 3 {
		t.Errorf("copies %v, notices %v", v.Files, v.Notices)
	}
}
