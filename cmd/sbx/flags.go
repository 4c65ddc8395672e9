package main

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"sbx"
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
	flags.Func("backend", "on Linux, use the back end of this `name`: auto, bubblewrap or landlock", once(&o.Backend))
	flags.StringArrayVar(&o.AddDirs, "add-dir", nil, "add a writable working `directory`")
	flags.StringSliceVar(&o.Presets, "preset", nil, "apply the preset of this `name`, such as npm or workspace-only")
	flags.StringArrayVar(&o.AllowWrite, "allow-write", nil, "let the command write to `path`")
	flags.StringArrayVar(&o.DenyWrite, "deny-write", nil, "make `path` read-only")
	flags.StringArrayVar(&o.AllowRead, "allow-read", nil, "re-open `path` inside a hidden one")
	flags.StringArrayVar(&o.DenyRead, "deny-read", nil, "hide `path`")
	flags.StringArrayVar(&o.Unprotect, "unprotect", nil, "lift the protection of `path`, such as .git/config")
	flags.StringArrayVar(&o.AllowHosts, "allow-host", nil, "allow connections to `host`[:port]")
	flags.StringArrayVar(&o.DenyHosts, "deny-host", nil, "refuse connections to `host`[:port]")
	flags.StringSliceVar(&o.PassEnv, "pass-env", nil, "let the command see the variable of this `name`, though it looks like a secret")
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

// limitFlags declares the flags that bound a run or pass things in. They set cmd's fields.
func limitFlags(flags *pflag.FlagSet, cmd *sbx.Cmd) {
	flags.Func("publish", "offer the sandbox's `port` on the host's loopback", func(s string) error {
		port, err := parsePort(s)
		cmd.Publish = append(cmd.Publish, port)
		return err
	})
	flags.StringArrayVar(&cmd.Devices, "device", nil, "pass in the device at `path`, such as /dev/dri")
	flags.Func("timeout", "end the command after this `time`, such as 30 or 5m, with exit status 124", func(s string) (err error) {
		if _, err := strconv.ParseFloat(s, 64); err == nil {
			s += "s"
		}
		if cmd.Timeout, err = time.ParseDuration(s); err != nil || cmd.Timeout <= 0 {
			return errors.New("want a time such as 30, 90s or 1h30m")
		}
		return nil
	})
	flags.Func("max-memory", "limit all its processes together to this `size`, such as 512M", func(s string) (err error) {
		cmd.MaxMemory, err = parseSize(s)
		return err
	})
	flags.Func("max-procs", "limit it to `n` processes and threads at a time", func(s string) (err error) {
		if cmd.MaxProcs, err = strconv.Atoi(s); err != nil || cmd.MaxProcs < 1 {
			return errors.New("want a number above 0")
		}
		return nil
	})
}

// parseSize reads K, M, G and T as powers of 1024, however they are spelled.
func parseSize(s string) (int64, error) {
	s = strings.TrimSuffix(strings.TrimSuffix(strings.ToUpper(s), "B"), "I")
	scale := 1.0
	for i, unit := range []string{"K", "M", "G", "T"} {
		if number, ok := strings.CutSuffix(s, unit); ok {
			s, scale = number, math.Pow(1024, float64(i+1))
			break
		}
	}
	n, err := strconv.ParseFloat(strings.TrimSpace(s), 64)
	n *= scale
	if err != nil || math.IsNaN(n) || n < 1<<20 || n > 1<<60 {
		return 0, errors.New("want a size of at least 1M, such as 512M or 1.5G")
	}
	return int64(n), nil
}

func parsePort(s string) (uint16, error) {
	port, err := strconv.ParseUint(s, 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("a port is 1 to 65535")
	}
	return uint16(port), nil
}
