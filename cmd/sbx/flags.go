package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"sbx/cmd/sbx/internal/expect"
	"sbx/internal/permit"
	"sbx/profile"
)

// settingsFlags declares the flags that shape the policy.
func settingsFlags(flags *pflag.FlagSet) *profile.Options {
	o := &profile.Options{}
	flags.Func("settings", "read settings from this `file` (sbx's, Claude Code's or srt's), or from inline JSON", once(&o.Settings))
	flags.Func("setting-sources", "read only these `scopes`, of user,project,local", func(list string) (err error) {
		o.SettingSources, err = parseScopes(list)
		return err
	})
	workspaceFlag(flags, &o.Workspace)
	flags.StringArrayVar(&o.AddDirs, "add-dir", nil, "add a writable working `directory`")
	flags.StringSliceVar(&o.Presets, "preset", nil, "apply the preset of this `name`, such as npm or workspace-only")
	flags.StringArrayVar(&o.AllowWrite, "allow-write", nil, "let the command write to `path`")
	flags.StringArrayVar(&o.DenyWrite, "deny-write", nil, "make `path` read-only")
	flags.StringArrayVar(&o.AllowRead, "allow-read", nil, "re-open `path` inside a hidden one")
	flags.StringArrayVar(&o.DenyRead, "deny-read", nil, "hide `path`")
	flags.StringArrayVar(&o.Unprotect, "unprotect", nil, "lift the protection of `path`, such as .git/config")
	flags.StringArrayVar(&o.AllowHosts, "allow-host", nil, "allow connections to `host`[:port]")
	flags.StringArrayVar(&o.DenyHosts, "deny-host", nil, "refuse connections to `host`[:port]")
	return o
}

func workspaceFlag(flags *pflag.FlagSet, dir *string) {
	flags.Func("workspace", "the project `directory` (default: the current one)", once(dir))
}

// once refuses a second value and an empty one, as from an unset variable.
// Either would lose rules without a word.
func once(value *string) func(string) error {
	return func(s string) error {
		switch {
		case s == "":
			return errors.New("it is empty")
		case *value != "":
			return errors.New("it can be given only once")
		}
		*value = s
		return nil
	}
}

func parseScopes(list string) ([]profile.Scope, error) {
	scopes := []profile.Scope{}
	for name := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
		scope := profile.Scope(name)
		if scope != profile.ScopeUser && !scope.IsRepo() {
			return nil, fmt.Errorf("%q is not user, project or local", name)
		}
		scopes = append(scopes, scope)
	}
	return scopes, nil
}

func modeFlag(flags *pflag.FlagSet, name, usage string) *permit.Mode {
	mode := new(permit.Mode)
	flags.Func(name, usage+" ("+permit.Modes+")", func(s string) (err error) {
		*mode, err = permit.ParseMode(s)
		return err
	})
	return mode
}

func platformFlag(flags *pflag.FlagSet, usage string) *expect.Platform {
	target := expect.Host()
	flags.Func("platform", usage, func(name string) error {
		target = expect.Platform(strings.ToLower(name))
		if target != expect.Linux && target != expect.MacOS {
			return errors.New("it is linux or macos")
		}
		return nil
	})
	return &target
}
