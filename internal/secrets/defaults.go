package secrets

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"sbx/internal/wellknown"
	"sbx/profile"
)

// withheldVariable is what a shell's start-up file assigns to in place of a secret's
// variable, which so stays as sbx has it: unset, or with its placeholder.
const withheldVariable = "SBX_WITHHELD"

// openDefaults makes the default masks, and adds to whole the variables that are one secret each.
func (v *Vault) openDefaults(env profile.Environ, whole map[string]*secret) {
	defaults := &v.policy.Credentials.Defaults
	for _, m := range defaults.Env {
		value, set := env.Lookup(m.Text)
		if !set {
			continue
		}
		before := len(v.logins)
		v.Env = append(v.Env, m.Text+"="+v.conceal(m, value))
		if m.Format == wellknown.Whole && len(v.logins) > before {
			l := v.logins[before]
			whole[m.Text], l.signs = &l.secret, m.Text == awsSecretKey
		}
	}
	for _, m := range defaults.Files {
		switch content, err := readText(m.Path); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			v.Notices = append(v.Notices, profile.Notice{Text: fmt.Sprintf("%s is hidden, not masked: %v", m.Text, err), Hint: "mend the file, or let commands read its secrets with allowRead"})
		default:
			v.Files[m.Path] = cmp.Or(v.conceal(m, content), "\n") // an empty copy stands for none
		}
	}
}

// conceal returns text with a placeholder for each secret.
func (v *Vault) conceal(m profile.DefaultMask, text string) string {
	var shown strings.Builder
	done := 0
	for _, s := range m.Format.Find(text, v.policy.Beside(m.Path)).Secrets {
		if m.Path != "" && !v.policy.Conceals(s) {
			continue
		}
		if s.Sites == nil {
			s.Sites = m.Sites
		}
		stand := withholding(s, text)
		if s.RenewsAt != "" {
			stand = v.addRenewal(s)
		} else if s.Assigned == "" {
			l := newLogin(s.Value, s.Sites)
			if stand = s.Spell(l.fake); l.sites != nil {
				v.logins = append(v.logins, l)
			}
		}
		shown.WriteString(text[done:s.Start] + stand)
		fmt.Fprintf(v.sum, "%d %q %v\n", s.Start, s.Value, s.Sites)
		done = s.End
	}
	fmt.Fprintf(v.sum, "%q %q\n", m.Text, text)
	return shown.String() + text[done:]
}

// withholding returns what takes the place of a shell's assignment of a secret.
func withholding(s wellknown.Secret, text string) string {
	if text[s.Start+len(s.Assigned)] != '=' {
		return withheldVariable + " " + s.Assigned // as fish writes it
	}
	return withheldVariable + "=" + s.Assigned
}

// WithoutSecrets returns shell code as a start-up file is shown, with placeholders that sign in nowhere.
func WithoutSecrets(code string) string {
	var shown strings.Builder
	done := 0
	for _, s := range wellknown.Shell.Find(code, nil).Secrets {
		if s.Assigned != "" {
			shown.WriteString(code[done:s.Start] + withholding(s, code))
		} else if s.Variable == "" {
			shown.WriteString(code[done:s.Start] + placeholder(s.Value))
		} else {
			continue
		}
		done = s.End
	}
	return shown.String() + code[done:]
}
