package profile

import (
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/wellknown"
)

// windowsUsers is where WSL shows the Windows homes, unless it has been set up otherwise.
const windowsUsers = "/mnt/c/Users"

// hideWindowsHomes hides the stores of the Windows user, under WSL. The files that mix
// secrets with settings serve Windows programs, none of which can start, so they need no copies.
func (b *builder) hideWindowsHomes() {
	if b.env.Get("WSL_DISTRO_NAME") == "" && b.fs.Kind(wslBridges[0]) == fspath.Absent {
		return
	}
	stores := slices.Concat(wellknown.Stores, wellknown.RarerStores, wellknown.WindowsStores)
	for _, f := range wellknown.MixedFiles {
		if f.SignIn || f.Tools != nil {
			stores = append(stores, f.Path)
		}
	}
	for _, home := range b.windowsHomes() {
		// Each look at a Windows drive is a round trip to Windows, so only what is there gets a rule.
		entries, _ := fspath.List(home) // another user's is closed already
		for _, e := range entries {
			// A whole entry goes, since a rule for one file in it would hold for only one spelling of that name.
			if !slices.ContainsFunc(stores, func(store string) bool {
				first, _, _ := strings.Cut(store, "/")
				return strings.EqualFold(first, e.Name)
			}) {
				continue
			}
			if path := fspath.Child(home, e.Name); fspath.Within(b.Places.Workspace, path) {
				b.hide(path, b.Places.Workspace)
			} else {
				b.hide(path)
			}
		}
	}
}

// windowsHomes returns those that $PATH leads into, and every one in the usual place.
func (b *builder) windowsHomes() (homes []string) {
	for _, dir := range filepath.SplitList(b.env.Get("PATH")) {
		if home, _, ok := strings.Cut(dir, "/AppData/"); ok && filepath.IsAbs(home) {
			homes = append(homes, fspath.RealPath(home))
		}
	}
	entries, _ := fspath.List(windowsUsers) // it need not be mounted
	for _, e := range entries {
		if e.Kind == fspath.Dir && e.Name != "Default" && e.Name != "Public" {
			homes = append(homes, fspath.Child(windowsUsers, e.Name))
		}
	}
	slices.Sort(homes)
	return slices.Compact(homes)
}
