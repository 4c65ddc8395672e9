package profile

import (
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/rules"
	"sbx/internal/wellknown"
)

// windowsUsers is where WSL shows the Windows homes, unless it has been set up otherwise.
const windowsUsers = "/mnt/c/Users"

// hideWindowsHomes hides, under WSL, the stores of the Windows user.
func (b *builder) hideWindowsHomes() {
	if b.env.Get("WSL_DISTRO_NAME") == "" && b.fs.Kind(wslBridges[0]) == fspath.Absent {
		return
	}
	for _, home := range b.windowsHomes() {
		entries, err := fspath.List(home)
		if err != nil { // another user's is closed already
			continue
		}
		// Each look at a Windows drive is a round trip to Windows, so only a store whose first component is there gets one.
		absent := Awaited{Dir: home}
		find := func(store string) string {
			first, rest, _ := strings.Cut(store, "/")
			if i := slices.IndexFunc(entries, func(e fspath.Entry) bool { return strings.EqualFold(e.Name, first) }); i >= 0 {
				return filepath.Join(home, entries[i].Name, rest)
			}
			absent.Stores = append(absent.Stores, store)
			return ""
		}
		for _, store := range slices.Concat(wellknown.Stores, wellknown.RarerStores, wellknown.WindowsStores) {
			if path := find(store); path != "" && fspath.Within(b.Places.Workspace, path) {
				b.hide(path, b.Places.Workspace)
			} else if path != "" {
				b.hide(path)
			}
		}
		for _, f := range wellknown.MixedFiles {
			if path := find(f.Path); path != "" {
				// A link from the Linux home may have led there already.
				if real, links := b.fs.Resolve(path); !slices.ContainsFunc(b.rules.At(real), func(r *rules.FileRule) bool { return r.Effect == rules.MaskFile }) {
					b.maskMixedFile(f, path, real, links)
				}
			}
		}
		b.Credentials.Defaults.Awaited = append(b.Credentials.Defaults.Awaited, absent)
		// The drive takes a name in any case, and a mount covers one spelling. A mirror of each directory on the way knows no other.
		drive := fspath.Parent(fspath.Parent(home))
		for _, r := range b.rules.All() {
			if r.Key != rules.CredentialStore || !fspath.Within(r.Base, home) {
				continue
			}
			for dir := fspath.Parent(r.Base); fspath.Within(dir, drive) && dir != "/"; dir = fspath.Parent(dir) {
				if !slices.ContainsFunc(b.Credentials.Defaults.Awaited, func(a Awaited) bool { return a.Dir == dir }) {
					b.Credentials.Defaults.Awaited = append(b.Credentials.Defaults.Awaited, Awaited{Dir: dir})
				}
			}
		}
	}
}

// windowsHomes returns those that $PATH leads into, and every one in the usual place.
func (b *builder) windowsHomes() (homes []string) {
	for _, dir := range filepath.SplitList(b.env.Get("PATH")) {
		if home, _, ok := strings.Cut(dir, "/AppData/"); ok && filepath.IsAbs(home) {
			homes = append(homes, respell(fspath.RealPath(home)))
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

// respell gives a path on a Windows drive the case that Windows has for it, as far down as a home's entries.
// People type /mnt/c/users, and in a sandbox only the real spelling leads there.
func respell(path string) string {
	const drive, depth = "/mnt/c/", 3
	rest, ok := strings.CutPrefix(path, drive)
	if !ok {
		return path
	}
	names := strings.Split(rest, "/")
	for i, name := range names[:min(len(names), depth)] {
		entries, _ := fspath.List(drive + strings.Join(names[:i], "/")) // then it stays as it is
		same := slices.IndexFunc(entries, func(e fspath.Entry) bool { return strings.EqualFold(e.Name, name) })
		if same >= 0 && !slices.ContainsFunc(entries, func(e fspath.Entry) bool { return e.Name == name }) {
			names[i] = entries[same].Name
		}
	}
	return drive + strings.Join(names, "/")
}
