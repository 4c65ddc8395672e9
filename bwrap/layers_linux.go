package bwrap

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/inputs"
	"sbx/internal/layer"
	"sbx/internal/linux/confine"
	"sbx/internal/linux/mount"
	"sbx/internal/linux/overlay"
	"sbx/internal/linux/remote"
	"sbx/internal/linux/resident"
	"sbx/profile"
)

// Layers returns the layers that a sandbox under policy would have on this host. Close the Client.
func Layers(policy *profile.Policy, env profile.Environ) *overlay.Client {
	path, err := Find(policy, env)
	if err != nil {
		return &overlay.Client{Missing: err.Error()}
	}
	host, needs := confine.Probe(true), needsOf(backend.Spec{Policy: policy})
	host.LandlockABI = LandlockABI()
	hiding := mount.NewHiding(policy)
	client := openLayers(path, policy, env, host.Mode(needs), hiding)
	if !client.Incapable {
		return client
	}
	defer client.Close()
	host = confine.Probe(false)
	host.LandlockABI = LandlockABI()
	return openLayers(path, policy, env, host.Mode(needs), hiding)
}

// openLayers gets the layers for one attempt at a start, which uses their mounts up.
func (p *planner) openLayers(bwrap string, mode confine.Mode) {
	last := p.layers
	defer last.Close()
	p.layers = openLayers(bwrap, p.Policy, p.Env, mode, p.hiding)
	for _, l := range p.layers.Layers {
		// A mirror needs its directory. If that cannot be made, nor can anything in it.
		if l.Kind == layer.Parent && len(l.Real) == 0 {
			_ = os.MkdirAll(l.Path, 0o700)
		} else if l.Kind == layer.Own && !mode.Gated() {
			_ = os.MkdirAll(filepath.Dir(l.Path), 0o700)
		}
	}
}

// layersDiffer reports whether a new sandbox would have other layers, as it does once the user has a store that it lacked.
func (s *sandbox) layersDiffer(policy *profile.Policy) bool {
	differ, _ := s.otherLayers.Get(s.layersFor == policy, func() (bool, error) {
		if len(s.Given.Layers) == 0 {
			return false, nil
		}
		wanted := wantedLayers(policy, s.Spec.Env, s.Mode)
		for _, l := range wanted {
			inputs.Note(l.Path, inputs.Status)
		}
		return !s.planner.layers.Serves(policy.Places, wanted), nil
	})
	s.layersFor = policy
	return differ
}

// wantedLayers leaves out those that init would have to mount, if it cannot.
func wantedLayers(policy *profile.Policy, env profile.Environ, mode confine.Mode) []layer.Layer {
	return slices.DeleteFunc(layer.Choose(policy, env, mode.Gated()), func(l layer.Layer) bool { return !mode.Capable && l.Kind != layer.Temp })
}

func openLayers(bwrap string, policy *profile.Policy, env profile.Environ, mode confine.Mode, hiding mount.Hiding) *overlay.Client {
	layers := wantedLayers(policy, env, mode)
	if len(layers) == 0 {
		return &overlay.Client{}
	}
	client := overlay.Open(policy.Places, layers, func(args []string, files ...*os.File) error { return startHolder(bwrap, args, files) })
	client.Drop(func(l layer.Layer) string {
		switch {
		case !mode.Capable && !client.Incapable:
			return "init has no capability to mount an overlay"
		case l.Linked && (!mode.Gated() && l.NeedsGate(policy) || !hiding.AllowsLinks(l.Path, mode.Capable)):
			return "it can have no overlay, and without one a hidden or read-only path in it could not be kept so"
		}
		return ""
	})
	return client
}

// startHolder is an [overlay.Starter]. It goes through bubblewrap, the only program to which some hosts allow a user namespace.
func startHolder(bwrap string, args []string, files []*os.File) error {
	options := Options{{"--unshare-user"}, {"--bind", "/", "/"}, {"--cap-drop", "ALL"}}
	for _, name := range overlay.Capabilities {
		options.add("--cap-add", name)
	}
	self, err := os.OpenFile("/proc/self/exe", unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer self.Close()
	list, err := remote.MemoryFile(strings.Join(slices.Concat(options...), "\x00") + "\x00")
	if err != nil {
		return err
	}
	defer list.Close()
	next := resident.ListenerFD + len(files)
	return backend.Detach(append([]string{bwrap, "--args", strconv.Itoa(next), "/proc/self/fd/" + strconv.Itoa(next+1)}, args...), append(files, list, self)...)
}
