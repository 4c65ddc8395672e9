package profile

import "os"

// Options say where the settings come from.
type Options struct {
	// Env is the environment to read $HOME and the like from. nil is the process's.
	Env Environ
	// Dir is where the command starts. "" is the current directory.
	Dir string
	// Workspace is the project directory. "" is Dir.
	Workspace string
	// Settings is a settings file, or inline JSON.
	Settings string

	// Entries as the flags of the same names give them. Paths are relative to Dir.
	AllowWrite, DenyWrite []string
	AllowRead, DenyRead   []string
	AllowHosts, DenyHosts []string
}

// Load reads the settings and resolves them into a Policy.
func Load(opts Options) (*Policy, error) {
	if opts.Env == nil {
		opts.Env = os.Environ()
	}
	places, err := Locate(opts.Env, opts.Dir, opts.Workspace)
	if err != nil {
		return nil, err
	}
	p := &Policy{Places: places}
	return p, p.resolveFiles(opts.Env)
}
