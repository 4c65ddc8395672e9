package view

import (
	"errors"
	"os"
	"strconv"

	"sbx/bwrap"
	"sbx/internal/layer"
	"sbx/internal/linux/links"
	"sbx/profile"
)

// possible returns the layers that the best host would give.
func possible(policy *profile.Policy, env profile.Environ) []layer.Layer {
	return layer.Choose(policy, env, true)
}

func mount(policy *profile.Policy, env profile.Environ) (layers []layer.Layer, mounts map[string]string, release func()) {
	client, mounts := bwrap.Layers(policy, env), map[string]string{}
	for _, l := range client.Layers {
		if l.Overlaid() && !l.Linked {
			mounts[l.Path] = "/proc/self/fd/" + strconv.Itoa(client.Mounts[len(mounts)])
		}
	}
	return client.Layers, mounts, client.Close
}

// copyUp gives the workspace its own version of a path that a linked layer at top borrows.
func copyUp(dir layer.Dir, top, path string) error {
	own, err1 := os.Open(dir.Of(top))
	defer own.Close()
	host, err2 := os.Open(top)
	defer host.Close()
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	return links.Pair{Own: int(own.Fd()), Host: int(host.Fd()), Alias: dir.Alias(top)}.CopyUp(path[len(top)+1:])
}
