package environ

import (
	"bytes"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/profile"
)

// standIn is no mask's placeholder, so the proxy swaps it for nothing, whichever host a project's file names.
const standIn = "withheld-by-sbx"

// WithStandIns gives a value to each variable that is unset for looking secret, if Yarn's settings name it as ${NAME}.
// Yarn would otherwise stop at once, even offline. No file is read unless there is such a variable.
func WithStandIns(env, outside profile.Environ, policy *profile.Policy) profile.Environ {
	var unset []string
	for _, pair := range outside {
		name, value, _ := strings.Cut(pair, "=")
		if _, set := env.Lookup(name); !set && policy.CheckVariable(name, value).Rule.Key == profile.SecretVariable {
			unset = append(unset, name)
		}
	}
	if unset == nil {
		return env
	}
	for _, dir := range yarnDirs(policy.Places) {
		for _, file := range []string{".npmrc", ".yarnrc", ".yarnrc.yml"} {
			data, _ := git.ReadFile(fspath.Child(dir, file)) // most are absent
			for _, name := range unset {
				if bytes.Contains(data, []byte("${"+name+"}")) {
					env = env.With(standIn, name)
				}
			}
		}
	}
	return env
}

// yarnDirs returns where Yarn looks for settings, if it is run where the command starts or after a "cd frontend".
func yarnDirs(places profile.Places) []string {
	const mostBelow = 64
	dirs := []string{places.Home, places.Workspace}
	for dir := places.Dir; dir != "/"; dir = fspath.Parent(dir) {
		dirs = append(dirs, dir)
	}
	for _, dir := range slices.Compact([]string{places.Workspace, places.Dir}) {
		entries, _ := fspath.List(dir) // then the command cannot list it either
		entries = slices.DeleteFunc(entries, func(e fspath.Entry) bool { return e.Kind != fspath.Dir || e.Name[0] == '.' })
		for _, e := range entries[:min(len(entries), mostBelow)] {
			dirs = append(dirs, fspath.Child(dir, e.Name))
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}
