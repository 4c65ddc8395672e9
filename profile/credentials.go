package profile

import (
	"errors"
	"slices"
	"strings"

	"sbx/internal/rules"
	"sbx/internal/settings"
	"sbx/internal/wellknown"
	"sbx/netproxy/hostport"
)

// Credentials holds the rules about secrets. Denied files are in Files.DenyRead.
type Credentials struct {
	// DenyEnv names, in each Rule's Text, the variables to unset.
	DenyEnv []Rule
	// PassEnv names, likewise, those that no default withholds. [Credentials.Passes] asks it.
	PassEnv []Rule
	// OnlyEnv are lists of variables. One that is not on each of them is unset.
	OnlyEnv []EnvList
	// Defaults are the masks that no entry asks for.
	Defaults Defaults
	// MaskFiles and MaskEnv show placeholders.
	MaskFiles, MaskEnv []Mask
	// PlaintextInject puts real values into plain HTTP requests too.
	PlaintextInject bool
	AWSPairs        []AWSPair
	// These say which AWS requests that cannot be signed again are forwarded, not refused.
	PassStreaming, PassPresigned, PassSigV4A bool

	// NoSSHSigning, if set, is the rule that refuses to sign for git with the user's SSH key.
	NoSSHSigning *Rule
	// GPGSigning, if set, is the rule that allows signing for git with the user's GPG key.
	GPGSigning *Rule
	// SSHHosts are where ssh may log in with the user's keys.
	SSHHosts []SSHHost
}

// A Mask replaces a secret by a placeholder. Rule.Text names the variable or the file.
type Mask struct {
	Rule
	// File is the zero Pattern for a variable.
	File rules.Pattern
	// Command, if not "", prints the variable's value.
	Command string
	// Extract is a regular expression in JavaScript's syntax.
	Extract string
	// OnExtractNoMatch is "warn", "deny", "error", or "" if the file has none.
	OnExtractNoMatch string
	JWT              bool
	Claims           []string
	// KeepDuplicates leaves in sight the repeats of a secret that Extract does not find.
	KeepDuplicates bool
	// InjectHosts is nil if the file has none.
	InjectHosts []hostport.Pattern
	// Withheld hides the secret and sends it nowhere. Its repeats elsewhere are still masked.
	Withheld bool
}

// An AWSPair names the masked variables that sign AWS requests together.
type AWSPair struct {
	Rule
	KeyID, SecretKey, SessionToken string
}

const (
	settingPreset  = "credentials.preset"
	settingPassEnv = "credentials.passEnv"
)

// Passes reports whether the user lets a variable through, whatever sbx's defaults say of it.
func (s *Credentials) Passes(name string) bool {
	return len(s.PassEnv) > 0 && s.checkPassed(name).Allowed()
}

func (s *Credentials) checkPassed(name string) Decision {
	names := func(r Rule) bool { return r.Text == name }
	if i := slices.IndexFunc(s.DenyEnv, names); i >= 0 {
		return Decision{Verdict: Deny, Rule: s.DenyEnv[i]}
	} else if i := slices.IndexFunc(s.MaskEnv, func(m Mask) bool { return names(m.Rule) }); i >= 0 {
		return Decision{Verdict: Deny, Rule: s.MaskEnv[i].Rule}
	} else if i := slices.IndexFunc(s.PassEnv, names); i >= 0 {
		return Decision{Verdict: Allow, Rule: s.PassEnv[i]}
	}
	return Decision{Verdict: Deny, Rule: rules.Builtin("not in passEnv", "")}
}

const variableNameHint = "a name has letters, digits and _, with no $, = or wildcard"

func (c *collector) checkVariableName(rule Rule) {
	if !wellknown.IsVariableName(rule.Text) {
		rule.Text, _, _ = strings.Cut(rule.Text, "=") // what follows may be the secret
		c.fail(rule, errors.New("not the name of a variable"), variableNameHint)
	}
}

// credentialKeys collects the keys under "credentials".
func (c *collector) credentialKeys(s *settings.Credentials) {
	secrets := &c.Credentials
	show := s.Preset.Value == "none"
	e := c.set(settingPreset, s.Preset.Value, s.Preset.Line, trustedOnly, func() { c.Files.ShowCredentialStores = show })
	if !show {
		e.limits, e.engages = c.notFromRepo(), c.ifManaged(lockFileRules)
	}
	for _, v := range s.Files {
		c.secretFile(c.rule("credentials.files", v.Value.Path, v.Line), v.Value)
	}
	for _, v := range s.EnvVars {
		c.secretVar(c.rule("credentials.envVars", v.Value.Name, v.Line), v.Value)
	}
	for _, v := range s.PassEnv {
		rule := c.rule(settingPassEnv, v.Value, v.Line)
		c.checkVariableName(rule)
		c.join(settingPassEnv, rule, trustedOnly|scrubbable|lockVariables, func() { secrets.PassEnv = append(secrets.PassEnv, rule) })
	}
	c.onlyEnv(s.OnlyEnv)
	c.managedSection("credentials", *s, lockVariables)
	for _, v := range s.AWSPairs {
		pair := AWSPair{c.rule("credentials.awsPairs", v.Value.AccessKeyIDVar, v.Line), v.Value.AccessKeyIDVar, v.Value.SecretAccessKeyVar, v.Value.SessionTokenVar}
		c.join("credentials.awsPairs", pair.Rule, c.notFromRepo(), func() { secrets.AWSPairs = append(secrets.AWSPairs, pair) })
	}
	c.ownToggle("credentials.allowPlaintextInject", s.AllowPlaintextInject, 0, &secrets.PlaintextInject)
	passthrough := func(key string, v settings.String, pass *bool) {
		c.set("credentials.sigv4."+key, v.Value, v.Line, trustedOnly, func() { *pass = v.Value == "passthrough" })
	}
	passthrough("streaming", s.SigV4.Streaming, &secrets.PassStreaming)
	passthrough("presigned", s.SigV4.Presigned, &secrets.PassPresigned)
	passthrough("sigv4a", s.SigV4.SigV4A, &secrets.PassSigV4A)
	c.keyUseKeys(s)
}

func (c *collector) secretFile(rule Rule, file settings.SecretFile) {
	if file.Mode == "deny" {
		for _, e := range c.sandboxPath(settingDenyRead, rule) {
			e.limits |= credential
			e.engages |= c.ifManaged(lockFileRules)
		}
		return
	}
	mask := c.mask(rule, file.Mask)
	mask.KeepDuplicates = file.MaskDuplicates.IsSet() && !file.MaskDuplicates.Value
	var err error
	if mask.File, err = rules.ParsePattern(file.Path, c.anchor, c.Places.Home); err != nil {
		c.fail(rule, err, "")
	} else if strings.HasSuffix(file.Path, "/") {
		c.fail(rule, errors.New("a directory cannot be masked"), `hide it with "mode": "deny"`)
	}
	e := c.joinMask("credentials.files (mask)", mask, &c.Credentials.MaskFiles)
	e.Path, e.engages = mask.File.String(), c.ifAdmin(lockReads)
	// A mask sends its secret to hosts, so under any other reading the file is only hidden.
	for _, p := range c.pathReadings(rule) {
		if !p.Equal(mask.File) && !c.scope.IsRepo() {
			c.joinPaths(settingDenyRead, rules.PathRule{Rule: rule, Pattern: p}).limits |= credential
		}
	}
}

func (c *collector) secretVar(rule Rule, v settings.SecretVar) {
	c.checkVariableName(rule)
	c.maskCommand(rule, v)
	if v.Mode == "deny" {
		c.join("credentials.envVars", rule, credential, func() { c.Credentials.DenyEnv = append(c.Credentials.DenyEnv, rule) })
		return
	}
	if v.Decode != "" && v.Extract != "" {
		c.fail(rule, errors.New("a variable cannot have both extract and decode"), "")
	}
	mask := c.mask(rule, v.Mask)
	mask.Command = v.Command
	c.joinMask("credentials.envVars (mask)", mask, &c.Credentials.MaskEnv)
}

func (c *collector) mask(rule Rule, v settings.Mask) Mask {
	switch {
	case v.MaskClaims != nil && (len(v.MaskClaims) == 0 || v.Decode == ""):
		c.fail(rule, errors.New(`maskClaims needs at least one claim, and "decode": "jwt"`), "")
	case v.InjectHosts != nil && len(v.InjectHosts) == 0:
		c.fail(rule, errors.New("injectHosts is empty"), `to send the secret nowhere, use "mode": "deny"`)
	}
	mask := Mask{Rule: rule, Extract: v.Extract, OnExtractNoMatch: v.OnExtractNoMatch, JWT: v.Decode == "jwt", Claims: v.MaskClaims, Withheld: c.omitted}
	for _, host := range v.InjectHosts {
		named := Rule{Key: "injectHosts", Text: host, Origin: rule.Origin}
		mask.InjectHosts = append(mask.InjectHosts, c.hostPatterns(named, host, hostport.ParsePattern)[0])
	}
	return mask
}

// joinMask keeps the mask of a trusted scope even beside an srt file, or from an
// omitted one: without it the secret would be in plain sight.
func (c *collector) joinMask(setting string, mask Mask, masks *[]Mask) *Entry {
	return c.join(setting, mask.Rule, c.notFromRepo()|credential, func() { *masks = append(*masks, mask) })
}

// dropDeniedMasks lets a deny win over a mask of the same secret. A repository's
// leaves the mask in place, or it would uncover the secret's repeats.
func (s *Credentials) dropDeniedMasks(files *Files) {
	for _, deny := range s.DenyEnv {
		s.MaskEnv = slices.DeleteFunc(s.MaskEnv, func(m Mask) bool { return m.Text == deny.Text && !deny.Scope.IsRepo() })
		for i, m := range s.MaskEnv {
			s.MaskEnv[i].Withheld = m.Withheld || m.Text == deny.Text
		}
	}
	// A repository could open its own deny again, and so undo the mask.
	s.MaskFiles = slices.DeleteFunc(s.MaskFiles, func(m Mask) bool {
		return !files.Disabled && slices.ContainsFunc(files.DenyRead, func(deny rules.PathRule) bool {
			return !deny.Scope.IsRepo() && deny.Pattern.String() == m.File.String()
		})
	})
}
