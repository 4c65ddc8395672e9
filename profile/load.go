package profile

import (
	"errors"
	"os"

	"sbx/internal/jsonfile"
	"sbx/internal/settings"
)

// Options say where the settings come from.
type Options struct {
	// Env is the environment to read $HOME and the like from. nil is the process's.
	Env Environ
	// Dir is where the command starts. "" is the current directory.
	Dir string
	// Workspace is the project directory. "" is Dir.
	Workspace string
	// Settings is a settings file of Claude Code, sbx or srt, or inline JSON.
	Settings string
	// SettingSources says which of the user, project and local scopes are read.
	// nil is all three.
	SettingSources []Scope
	// Backend is what the flag of that name gives, or "".
	Backend string
	// ForAgent says that a model reads the hints, which then name `sbx allow` and no flags.
	ForAgent bool
	// ForCalls says that the policy only judges an agent's calls, and builds no sandbox. Read and Edit
	// rules are tried on a call's own paths, so the disk is not searched for what their globs match.
	ForCalls bool
	// SearchLater goes with ForCalls, where no write is likely to be judged. The search for nested repositories
	// and protected names, which in most projects is half of a load, is then made by each [Policy.CheckWrite] that needs it.
	SearchLater bool

	// Entries as the flags of the same names give them. Paths are relative to Dir.
	AllowWrite, DenyWrite []string
	AllowRead, DenyRead   []string
	AllowHosts, DenyHosts []string
	AddDirs, Unprotect    []string
	Presets, PassEnv      []string
}

// Load reads the settings and resolves them into a Policy.
func Load(opts Options) (*Policy, error) { return LoadWith(opts, nil) }

// LoadWith is [Load], with the search for what the settings' globs match left to walker, unless that is nil.
func LoadWith(opts Options, walker Walker) (*Policy, error) {
	if opts.Env == nil {
		opts.Env = os.Environ()
	}
	p, err := readSettings(opts)
	if err == nil {
		p.walker = walker
		err = p.resolveFiles(opts.Env)
	}
	if err != nil {
		return nil, withHint(err)
	}
	return p, nil
}

// readSettings merges every scope, and leaves paths as they were written.
func readSettings(opts Options) (*Policy, error) {
	places, err := Locate(opts.Env, opts.Dir, opts.Workspace)
	if err != nil {
		return nil, err
	}
	p := &Policy{Places: places, env: opts.Env, scrubbed: opts.Env.Get(scrubVariable) == "1"}
	p.Network.forAgent, p.forCalls, p.searchLater = opts.ForAgent, opts.ForCalls, opts.ForCalls && opts.SearchLater
	if err := p.readSources(opts); err != nil {
		return nil, err
	}
	return p, p.merge()
}

// withHint passes on the hint of a fault in a JSON file.
func withHint(err error) error {
	if fault, ok := errors.AsType[*jsonfile.Error](err); ok && fault.Hint != "" {
		return &Error{err, fault.Hint}
	}
	return err
}

// flagSource returns the flags as the settings that they stand for.
func flagSource(opts Options, dir string) *source {
	entries := func(texts []string) (values []settings.String) {
		for _, text := range texts {
			values = append(values, settings.String{Value: text})
		}
		return values
	}
	s := &source{scope: ScopeFlag, anchor: dir}
	files, network := &s.Sandbox.Filesystem, &s.Sandbox.Network
	files.AllowWrite, files.DenyWrite = entries(opts.AllowWrite), entries(opts.DenyWrite)
	files.AllowRead, files.DenyRead = entries(opts.AllowRead), entries(opts.DenyRead)
	files.Unprotect = entries(opts.Unprotect)
	network.AllowedDomains, network.DeniedDomains = entries(opts.AllowHosts), entries(opts.DenyHosts)
	s.Permissions.AdditionalDirectories = entries(opts.AddDirs)
	s.Sandbox.Presets, s.Sandbox.Credentials.PassEnv = entries(opts.Presets), entries(opts.PassEnv)
	s.Sandbox.Backend.Value = opts.Backend
	return s
}

// flagFor returns the flag that adds to a list.
func flagFor(key string) string {
	return map[string]string{
		"allowWrite": "--allow-write", "denyWrite": "--deny-write",
		"allowRead": "--allow-read", "denyRead": "--deny-read",
		"allowedDomains": "--allow-host", "deniedDomains": "--deny-host",
		"additionalDirectories": "--add-dir", "unprotect": "--unprotect", "presets": "--preset",
		settingBackend: "--backend", settingPassEnv: "--pass-env",
	}[key]
}
