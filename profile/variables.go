package profile

import (
	"errors"
	"slices"
	"strings"

	"sbx/internal/rules"
	"sbx/internal/settings"
	"sbx/internal/wellknown"
)

// The Keys of the defaults that keep a variable's value from the command.
const (
	MaskedToken    = "a token, masked by default"
	SecretVariable = "it looks like a secret"
	proxyLogin     = "a proxy's login"
)

const settingOnlyEnv = "credentials.onlyEnv"

// An EnvList is one file's "credentials.onlyEnv".
type EnvList struct {
	Rule
	// Names may each end in "*".
	Names []string
}

// essentialVariables are on every EnvList. Without them hardly a program works.
var essentialVariables = []string{"PATH", "HOME", "USER", "LOGNAME", "SHELL", "PWD", "TERM", "COLORTERM", "LANG", "LC_*", "TZ"}

func (l EnvList) has(name string) bool {
	matches := func(listed string) bool {
		prefix, open := strings.CutSuffix(listed, "*")
		return listed == name || open && strings.HasPrefix(name, prefix)
	}
	return slices.ContainsFunc(l.Names, matches) || slices.ContainsFunc(essentialVariables, matches)
}

// onlyEnv keeps each file's list apart, so that a repository's can only take variables away.
func (c *collector) onlyEnv(names []settings.String) {
	if names == nil {
		return
	}
	var list EnvList
	line := 0
	for _, v := range names {
		if !wellknown.IsVariableName(strings.TrimSuffix(v.Value, "*")) {
			name, _, _ := strings.Cut(v.Value, "=") // what follows may be the secret
			c.fail(c.rule(settingOnlyEnv, name, v.Line), errors.New("not the name of a variable"), "a name has letters, digits and _, and may end in *")
		}
		list.Names, line = append(list.Names, v.Value), v.Line
	}
	list.Rule = c.rule(settingOnlyEnv, strings.Join(list.Names, " "), line)
	c.join(settingOnlyEnv, list.Rule, credential, func() { c.Credentials.OnlyEnv = append(c.Credentials.OnlyEnv, list) })
}

// CheckVariable decides whether the command gets a variable as it is outside. If not, it is unset or masked.
func (p *Policy) CheckVariable(name, value string) Decision {
	if d, settled := p.Credentials.checkListed(name); settled {
		return d
	}
	var key string
	switch {
	case isProxyLogin(name, value):
		key = proxyLogin
	case p.Files.ShowCredentialStores:
	case slices.ContainsFunc(p.Credentials.Defaults.Env, func(m DefaultMask) bool { return m.Text == name }):
		key = MaskedToken
	case wellknown.LooksSecret(name, value) || isProvidersToken(name, value):
		key = SecretVariable
	}
	if key == "" {
		return Decision{Verdict: Allow, Rule: rules.Builtin("passed by default", "")}
	}
	return Decision{Verdict: Deny, Rule: rules.Builtin(key, "")}
}

// checkListed decides by the settings alone. settled is false if they leave the variable to the defaults.
func (s *Credentials) checkListed(name string) (d Decision, settled bool) {
	if d = s.checkPassed(name); d.Rule.Scope != ScopeBuiltin {
		return d, true
	}
	for _, list := range s.OnlyEnv {
		if !list.has(name) {
			d.Rule = Rule{Key: "not in " + settingOnlyEnv, Origin: list.Origin}
			return d, true
		}
	}
	return d, false
}

// YieldsToPassEnv reports whether passEnv would let through a variable that d keeps from the command.
func YieldsToPassEnv(d Decision) bool {
	return d.Rule.Key == MaskedToken || d.Rule.Key == SecretVariable || d.Rule.Key == "not in "+settingOnlyEnv
}

// PassHint says how to let variables through.
func (p *Policy) PassHint(name string) string {
	if p.Network.forAgent {
		return Grant{GrantEnv, name}.Hint()
	}
	return "allow it with --pass-env " + name
}

func isProvidersToken(name, value string) bool {
	provider := wellknown.ProviderOf(name)
	return provider != nil && provider.Format == wellknown.Whole && wellknown.IsToken(value)
}

// isProxyLogin reports whether a variable may hold the password of a company's proxy, which only sbx's own talks to.
func isProxyLogin(name, value string) bool {
	name = strings.ToLower(name)
	return strings.HasSuffix(name, "_proxy") && strings.Contains(value, "@") ||
		name == "npm_config_proxy" || name == "npm_config_https_proxy" || strings.HasPrefix(name, "cloudsdk_proxy_")
}

// maskCommand checks an entry of envVars whose value comes from a command. Its hosts default to the variable's provider's.
func (c *collector) maskCommand(rule Rule, v settings.SecretVar) {
	switch {
	case v.Command == "":
	case v.Mode != "mask" || v.Extract != "" || v.Decode != "":
		c.fail(rule, errors.New(`command needs "mode": "mask", and no extract or decode`), "")
	case c.scope == ScopeFlag:
		c.fail(rule, errors.New("command counts only in user and managed settings"), "move the entry to "+c.Places.Tilde(c.Places.userFile()))
	case v.InjectHosts == nil && wellknown.ProviderOf(rule.Text) == nil && !c.scope.IsRepo():
		c.fail(rule, errors.New("command needs injectHosts, as sbx does not know whose token this is"), "")
	}
}
