package bwrap

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"sbx/internal/backend"
	"sbx/internal/inputs"
	"sbx/internal/linux/forkinit"
	"sbx/internal/linux/remote"
	"sbx/profile"
)

// A sandbox is a bubblewrap and its init, seen from outside.
type sandbox struct {
	*remote.Sandbox
	planner *planner
	// hasMirroredCheckout is set if a mount that sbx has made lies between a directory and its ".git".
	hasMirroredCheckout bool
	// places and listing are what Update compares the next policy with.
	places  places
	listing listing
	// otherLayers is the answer of layersDiffer, for the policy in layersFor.
	otherLayers inputs.Memo[bool]
	layersFor   *profile.Policy
	// expects is set once Expect has been called, which from then on refreshes the layers in place of Update.
	expects atomic.Bool
}

// Expect implements [backend.Sandbox].
func (s *sandbox) Expect() {
	s.expects.Store(true)
	s.planner.layers.Refresh()
}

func (s *sandbox) Start(command backend.Command, streams [3]*os.File) (backend.Process, error) {
	if s.hasMirroredCheckout {
		command.Env = command.Env.With("1", "GIT_DISCOVERY_ACROSS_FILESYSTEM")
	}
	s.planner.layers.Await()
	return s.Sandbox.Start(command, streams)
}

// spawn runs the bubblewrap at path. It inherits a file for each of contents, from firstFileFD on.
func spawn(path string, options Options, contents []string) (*remote.Init, error) {
	return remote.StartInit(requestFor(path, options, contents))
}

func requestFor(path string, options Options, contents []string) forkinit.Request {
	args := []string{path, "--args", strconv.Itoa(optionsFD), "/proc/self/fd/" + strconv.Itoa(executableFD), string(backend.RoleInit)}
	return forkinit.Request{Path: path, Args: args, Contents: append([]string{strings.Join(slices.Concat(options...), "\x00") + "\x00"}, contents...)}
}

// noteUselessEntries tells the user of entries that open nothing on this host.
func (s *sandbox) noteUselessEntries() {
	if s.Given.NoSockets && len(s.Spec.Policy.Files.Sockets) > 0 {
		s.Spec.Notify(profile.Notice{Text: "allowUnixSockets opens nothing here: this kernel cannot tell Unix sockets apart", Hint: "see `sbx doctor`"})
	}
	for _, grant := range s.Spec.Policy.Files.AbsentGrants {
		// A settings file lists paths for many machines, but a flag is meant for this one.
		if grant.Scope == profile.ScopeFlag && (!s.Mode.Gated() || !s.Mode.Capable) {
			s.Spec.Notify(profile.Notice{
				Text: fmt.Sprintf("%v: %s does not exist", grant.Rule, grant.Base),
				Hint: `create it first, or end the entry with "/" and sbx will make the directory`,
			})
		}
	}
}
