package git

import "slices"

// OnlySparse reports whether c has nothing but what "git sparse-checkout" puts in a worktree's own configuration.
func (c Config) OnlySparse() bool {
	return !slices.ContainsFunc(c, func(e Entry) bool {
		return !slices.Contains([]string{"core.sparsecheckout", "core.sparsecheckoutcone", "index.sparse"}, e.Key())
	})
}

// Extensions are those that git turns on by itself, for a sparse checkout or a worktree
// with relative paths. Whatever they make it read is protected too.
var Extensions = Config{{Section: "extensions", Name: "worktreeconfig", Value: "true"}, {Section: "extensions", Name: "relativeworktrees", Value: "true"}}

// InertWhenNew is [Config.Inert] for a repository that a command has made, in which the user has nothing to lose.
func (c Config) InertWhenNew(e Entry, safePath func(string) bool) bool {
	isMirror := e.generic() == "remote.*.mirror" && c.Get("core.bare") == "true" && c.hasRemote(e.Subsection)
	return isMirror || slices.Contains(Extensions, e) || c.Inert(e, safePath)
}
