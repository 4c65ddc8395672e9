package view

import (
	"strconv"

	"sbx/bwrap"
	"sbx/internal/layer"
	"sbx/profile"
)

// possible returns the layers that the best host would give.
func possible(policy *profile.Policy, env profile.Environ) []layer.Layer {
	return layer.Choose(policy, env, true)
}

func mount(policy *profile.Policy, env profile.Environ) (layers []layer.Layer, mounts map[string]string, release func()) {
	client, mounts := bwrap.Layers(policy, env), map[string]string{}
	for _, l := range client.Layers {
		if l.Overlaid() {
			mounts[l.Path] = "/proc/self/fd/" + strconv.Itoa(client.Mounts[len(mounts)])
		}
	}
	return client.Layers, mounts, client.Close
}
