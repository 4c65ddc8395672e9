package main

import (
	"github.com/spf13/pflag"

	"sbx/profile"
)

// settingsFlags declares the flags that shape the policy.
func settingsFlags(flags *pflag.FlagSet) *profile.Options {
	o := &profile.Options{}
	flags.StringVar(&o.Settings, "settings", "", "read settings from this `file`, or from inline JSON")
	flags.StringVar(&o.Workspace, "workspace", "", "the project `directory` (default: the current one)")
	flags.StringArrayVar(&o.AllowWrite, "allow-write", nil, "let the command write to `path`")
	flags.StringArrayVar(&o.DenyWrite, "deny-write", nil, "make `path` read-only")
	flags.StringArrayVar(&o.AllowRead, "allow-read", nil, "re-open `path` inside a hidden one")
	flags.StringArrayVar(&o.DenyRead, "deny-read", nil, "hide `path`")
	flags.StringArrayVar(&o.AllowHosts, "allow-host", nil, "allow connections to `host`[:port]")
	flags.StringArrayVar(&o.DenyHosts, "deny-host", nil, "refuse connections to `host`[:port]")
	return o
}
