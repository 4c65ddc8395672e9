package profile

import (
	"errors"
	"os"

	"sbx/internal/jsonfile"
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

	// Entries as the flags of the same names give them. Paths are relative to Dir.
	AllowWrite, DenyWrite []string
	AllowRead, DenyRead   []string
	AllowHosts, DenyHosts []string
	AddDirs, Unprotect    []string
	Presets               []string
}

// Load reads the settings and resolves them into a Policy.
func Load(opts Options) (*Policy, error) {
	if opts.Env == nil {
		opts.Env = os.Environ()
	}
	p, err := readSettings(opts)
	if err == nil {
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
	p := &Policy{Places: places, scrubbed: opts.Env.Get(scrubVariable) == "1"}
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
