package profile

import (
	"reflect"
	"slices"

	"sbx/internal/rules"
)

// Restricts says what p's settings close that old's left open, or returns "". A process that was started under
// old may hold what is now closed: an open file, a directory, a variable. It leaves out the lists of hosts,
// which the proxy can change at any time, and whatever comes from files that have appeared or gone.
func (p *Policy) Restricts(old *Policy) string {
	now, was := &p.Files, &old.Files
	for _, list := range [][2][]rules.PathRule{{uncovered(now.DenyWrite, was.DenyWrite), was.DenyWrite}, {now.DenyRead, was.DenyRead}} {
		if r := firstMissing(list[0], list[1]); r != nil {
			return "the settings now have " + r.String()
		}
	}
	for _, list := range [][2][]rules.PathRule{
		{uncovered(was.AllowWrite, now.AllowWrite), now.AllowWrite}, {uncovered(was.Unprotect, now.Unprotect), now.Unprotect},
		{uncovered(was.UnixSockets, now.UnixSockets), now.UnixSockets}, {was.WorkingDirs, now.WorkingDirs},
		{was.AllowRead, now.AllowRead}, // of which a wider one may re-open less
		{was.ApprovedReads, now.ApprovedReads}, {was.ApprovedWrites, now.ApprovedWrites},
	} {
		if r := firstMissing(list[0], list[1]); r != nil {
			return "the settings no longer have " + r.String()
		}
	}
	for _, r := range p.Credentials.DenyEnv {
		if !slices.ContainsFunc(old.Credentials.DenyEnv, func(o Rule) bool { return o.Text == r.Text }) {
			return "the settings now have " + r.String()
		}
	}
	for _, r := range old.Credentials.PassEnv {
		if !p.Credentials.Passes(r.Text) {
			return "the settings no longer have " + r.String()
		}
	}
	for _, h := range old.Credentials.SSHHosts { // where a process may be logged in
		if !slices.ContainsFunc(p.Credentials.SSHHosts, func(now SSHHost) bool { return now.User == h.User && now.Target == h.Target }) {
			return "the settings no longer have " + h.String()
		}
	}
	switch {
	case !sameMeaning(p.Credentials, old.Credentials):
		return "the settings about credentials have changed"
	case !reflect.DeepEqual(p.proxies(), old.proxies()) || p.Inspects() && !old.Inspects():
		return "the settings about the proxy have changed"
	case slices.ContainsFunc(old.openSwitches(), func(name string) bool { return !slices.Contains(p.openSwitches(), name) }):
		return "a setting that opened the sandbox has been turned off"
	}
	return ""
}

// firstMissing returns a rule of list whose paths no rule of other has, or nil.
func firstMissing(list, other []rules.PathRule) *rules.PathRule {
	for i, r := range list {
		same := func(o rules.PathRule) bool { // a further negation only opens
			return o.Equal(r.Pattern) && !slices.ContainsFunc(o.Unless, func(p rules.Pattern) bool { return !slices.ContainsFunc(r.Unless, p.Equal) })
		}
		if (i >= len(other) || !same(other[i])) && !slices.ContainsFunc(other, same) { // a list seldom changes
			return &list[i]
		}
	}
	return nil
}

// uncovered returns the rules of list that do not lie beneath a directory which a rule of other names.
func uncovered(list, other []rules.PathRule) []rules.PathRule {
	if reflect.DeepEqual(list, other) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(list), func(r rules.PathRule) bool {
		return slices.ContainsFunc(other, func(o rules.PathRule) bool { return len(o.Glob)+len(o.Unless) == 0 && o.Covers(r.Base) })
	})
}

// Equal reports whether the entries, and all that they came to on this machine, are the same.
func (f *Files) Equal(other *Files) bool {
	a, b := *f, *other
	a.Rules, b.Rules = nil, nil // a set also holds an index of its rules, which would double the work
	return reflect.DeepEqual(&a, &b) && reflect.DeepEqual(f.Rules.All(), other.Rules.All())
}

// openSwitches names those that leave more open than their opposites would.
func (p *Policy) openSwitches() []string {
	f, i := &p.Files, &p.Isolation
	names := slices.Clone(i.MachLookup)
	for name, open := range map[string]bool{
		"files": f.Disabled, "workspace": !f.ReadOnlyWorkspace, "stores": f.ShowCredentialStores, "reads": f.WorkspaceOnlyReads == nil,
		"proc": i.WeakerNested, "namespaces": i.NestedUserNamespaces, "sockets": i.AllUnixSockets,
		"binding": i.LocalBinding, "events": i.AppleEvents, "trustd": i.WeakerNetworkIsolation, "repositories": i.NewRepositories,
	} {
		if open {
			names = append(names, name)
		}
	}
	return names
}

// proxies returns the part of the network that is fixed when a sandbox is built.
func (p *Policy) proxies() Network {
	n := &p.Network
	return Network{HTTPProxyPort: n.HTTPProxyPort, SOCKSProxyPort: n.SOCKSProxyPort, ParentProxy: n.ParentProxy, MITMProxy: n.MITMProxy, TLSTerminate: n.TLSTerminate, Exchanges: n.Exchanges}
}

// sameMeaning compares all but the denied and the passed variables, the uses of keys, the default masks, and the places where the entries were written.
func sameMeaning(a, b Credentials) bool {
	bare := func(c Credentials) Credentials {
		c.DenyEnv, c.PassEnv, c.MaskEnv, c.MaskFiles = nil, nil, slices.Clone(c.MaskEnv), slices.Clone(c.MaskFiles)
		c.NoSSHSigning, c.GPGSigning, c.SSHHosts, c.Defaults, c.OnlyEnv = nil, nil, nil, Defaults{}, slices.Clone(c.OnlyEnv)
		for i := range c.OnlyEnv {
			c.OnlyEnv[i].Origin = Origin{}
		}
		for _, masks := range [][]Mask{c.MaskEnv, c.MaskFiles} {
			for i := range masks {
				masks[i].Origin = Origin{}
			}
		}
		return c
	}
	return reflect.DeepEqual(bare(a), bare(b))
}
