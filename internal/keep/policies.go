package keep

import (
	"reflect"
	"slices"

	"sbx/internal/inputs"
	"sbx/profile"
)

// policies are the last few that were loaded, the newest last. One serves again only if loading would give the same.
type policies []*loaded

type loaded struct {
	settings profile.Options
	// last is in memo too, which gives it up only once it has asked the kernel.
	last *profile.Policy
	memo inputs.Memo[*profile.Policy]
}

// maxPolicies allows for a few directories and compartments.
const maxPolicies = 4

// load is [profile.Load]. If nothing has changed, it returns the very same Policy, and so spares all who compare it with the last.
func (ps *policies) load(settings profile.Options) (policy *profile.Policy, err error) {
	l := &loaded{}
	if i := slices.IndexFunc(*ps, func(l *loaded) bool { return areAlike(l.settings, settings) }); i >= 0 {
		l = (*ps)[i]
		*ps = slices.Delete(*ps, i, i+1)
	} else if len(*ps) == maxPolicies {
		l = (*ps)[0] // whose watches it takes over
		l.last, *ps = nil, slices.Delete(*ps, 0, 1)
	}
	*ps, l.settings = append(*ps, l), settings
	l.last, err = l.memo.Get(l.last != nil && !l.last.Expired(), func() (*profile.Policy, error) { return profile.Load(settings) })
	return l.last, err
}

func areAlike(a, b profile.Options) bool {
	aEnv, bEnv := a.Env, b.Env
	a.Env, b.Env = nil, nil
	return reflect.DeepEqual(a, b) && aEnv.Agrees(bEnv)
}
