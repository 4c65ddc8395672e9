package profile

import (
	"sbx/internal/settings"
)

// flagSource returns the flags as the settings that they stand for.
func flagSource(opts Options, dir string) *source {
	entries := func(texts []string) (values []settings.String) {
		for _, text := range texts {
			values = append(values, settings.String{Value: text})
		}
		return values
	}
	s := &source{scope: ScopeFlag, anchor: dir}
	files, network := &s.Sandbox.Filesystem, &s.Sandbox.Network
	files.AllowWrite, files.DenyWrite = entries(opts.AllowWrite), entries(opts.DenyWrite)
	files.AllowRead, files.DenyRead = entries(opts.AllowRead), entries(opts.DenyRead)
	files.Unprotect = entries(opts.Unprotect)
	network.AllowedDomains, network.DeniedDomains = entries(opts.AllowHosts), entries(opts.DenyHosts)
	s.Permissions.AdditionalDirectories = entries(opts.AddDirs)
	s.Sandbox.Presets = entries(opts.Presets)
	return s
}

// flagFor returns the flag that adds to a list.
func flagFor(key string) string {
	return map[string]string{
		"allowWrite": "--allow-write", "denyWrite": "--deny-write",
		"allowRead": "--allow-read", "denyRead": "--deny-read",
		"allowedDomains": "--allow-host", "deniedDomains": "--deny-host",
		"additionalDirectories": "--add-dir", "unprotect": "--unprotect", "presets": "--preset",
	}[key]
}
