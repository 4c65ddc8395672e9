package view

import (
	"os"
	"strconv"

	"sbx"
	"sbx/bwrap"
	"sbx/internal/layer"
	"sbx/internal/linux/links"
	"sbx/profile"
)

// possible returns the layers that the best host would give.
func possible(policy *profile.Policy, env profile.Environ) []layer.Layer {
	return layer.Choose(policy, env, true)
}

func mount(policy *profile.Policy, env profile.Environ) (layers []layer.Layer, mounts map[string]string, isLandlock bool, release func()) {
	if policy.Isolation.Backend == profile.Landlock {
		return nil, nil, true, func() {}
	}
	client, mounts := bwrap.Layers(policy, env), map[string]string{}
	if len(client.Mounts) == 0 { // an overlay would have shown that bubblewrap starts
		if chosen, _ := sbx.Backend(policy, env); chosen == profile.Landlock {
			return nil, nil, true, client.Close
		}
	}
	for _, l := range client.Layers {
		if l.Overlaid() && !client.Incapable {
			mounts[l.Path] = "/proc/self/fd/" + strconv.Itoa(client.Mounts[len(mounts)])
		}
	}
	return client.Layers, mounts, false, client.Close
}

// copyUp gives the workspace its own version of a path that a linked layer at top borrows.
func copyUp(dir layer.Dir, top, path string) error {
	own, err := os.Open(dir.Of(top))
	if err != nil {
		return err
	}
	defer own.Close()
	host, err := os.Open(top)
	if err != nil {
		return err
	}
	defer host.Close()
	return links.Pair{Own: int(own.Fd()), Host: int(host.Fd()), Alias: dir.Alias(top)}.CopyUp(path[len(top)+1:])
}
