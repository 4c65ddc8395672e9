package sbx

import (
	"os"

	"sbx/internal/backend"
	"sbx/internal/keep"
	"sbx/profile"
)

func init() {
	backend.RoleKeep.Serve(0, func([]string) error { return keep.Serve(newBackend) })
}

// A Sandbox runs many commands, which share processes, loopback, Unix sockets and temporary files. What
// one leaves running lives on until Close, or the end of this process. Each runs under the settings and
// files as they are when it starts. Several goroutines may use it.
type Sandbox struct {
	settings profile.Options
	group    *keep.Group
}

// Open builds a sandbox for the workspace that the settings name.
func Open(settings profile.Options) (*Sandbox, error) {
	if settings.Env == nil {
		settings.Env = os.Environ()
	}
	places, err := profile.Locate(settings.Env, settings.Dir, settings.Workspace)
	if err != nil {
		return nil, err
	}
	// A command may start anywhere, and the workspace must not follow it there.
	settings.Dir, settings.Workspace = places.Dir, places.Workspace
	s := &Sandbox{settings, keep.NewGroup(newBackend)}
	if err := s.group.Prepare(settings); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Command returns the Cmd that runs name, with the given arguments, in s.
func (s *Sandbox) Command(name string, args ...string) *Cmd {
	c := Command(name, args...)
	c.Sandbox = s
	return c
}

// Publish offers a port of the sandbox's loopback on the host's, whenever something listens there. It fails if the host's is taken.
func (s *Sandbox) Publish(port uint16) error { return s.group.Publish(port) }

// Close sends SIGTERM to all that is running, kills what is left two seconds later, and tidies up.
func (s *Sandbox) Close() { s.group.Close() }
