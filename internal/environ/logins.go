package environ

import (
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/wellknown"
	"sbx/profile"
)

// WithGitLogins has git sign in with the forges' masked variables, which it would not read by itself.
func WithGitLogins(env, masked, outside profile.Environ, policy *profile.Policy) profile.Environ {
	var served []string
	for _, provider := range wellknown.Providers {
		i := slices.IndexFunc(provider.Variables, func(name string) bool { return provider.GitUser != "" && masked.Get(name) != "" })
		if i < 0 {
			continue
		}
		for _, site := range provider.Sites(outside.Get) {
			isRemote := len(provider.Hosts) == 0 || !slices.Contains(provider.Hosts[1:], site.Host)
			if !isRemote || slices.Contains(served, site.Host) {
				continue
			}
			served = append(served, site.Host)
			key := "credential.https://" + site.Host + ".helper"
			if site.Plain {
				key = strings.Replace(key, "https:", "http:", 1)
			}
			// The user's helpers would only complain of a store that they cannot open.
			if d := policy.CheckRead(filepath.Join(policy.Places.Home, ".git-credentials")); !d.Allowed() && d.Rule.Scope == profile.ScopeBuiltin {
				env = WithGitConfig(env, key, "")
			}
			env = WithGitConfig(env, key, `!f() { test "$1" != get || printf 'username=%s\npassword=%s\n' `+provider.GitUser+` "$`+provider.Variables[i]+`"; }; f`)
		}
	}
	return env
}

// WithAuthorities points at the bundle those tools whose own settings name other certificates.
func WithAuthorities(env profile.Environ, authorities []profile.Authority, bundle string) profile.Environ {
	for _, a := range authorities {
		if a.Variable != "" {
			env = env.Without(strings.ToUpper(a.Variable)).With(bundle, a.Variable) // npm takes either case
		}
	}
	return env
}
