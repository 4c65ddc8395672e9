package suspect

import (
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/rules"
)

// hiddenDependencies returns the installed files that a glob has hidden, as **/*.pem does pip's cacert.pem and
// **/*token* the package js-tokens. A tool then reports a missing module or certificate, and not a refusal.
// Where the command's output can be read, only those that it seems to speak of count.
func (f Failure) hiddenDependencies() (paths []string) {
	output := f.Output.end()
	for _, p := range f.Policy.Files.Points {
		if p.Access != rules.Hidden || p.Setup != fsplan.SetupNone || p.Outer == rules.Hidden || !isInstalled(p.Path, f.Policy.Places.Workspace) {
			continue
		}
		name := filepath.Base(p.Path)
		stem, extension := strings.TrimSuffix(name, filepath.Ext(name)), filepath.Ext(name)
		isCertificate := (extension == ".pem" || extension == ".crt") && strings.Contains(strings.ToLower(output), "certificate")
		if f.Output.file == nil || strings.Contains(output, name) || stem != "" && strings.Contains(output, stem+"'") || isCertificate {
			paths = append(paths, p.Path)
		}
	}
	return paths
}

// isInstalled reports whether a package manager is likely to have put path there.
func isInstalled(path, workspace string) bool {
	if fspath.Within(path, workspace) {
		path = path[len(workspace):]
	} else if fspath.Within(path, "/usr") || fspath.Within(path, "/etc/ssl/certs") {
		return true
	}
	return slices.ContainsFunc(strings.Split(filepath.Dir(path), "/"), rules.IsDependencyFolder)
}
