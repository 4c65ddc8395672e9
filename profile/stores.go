package profile

import (
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unicode"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/inputs"
	"sbx/internal/rules"
	"sbx/internal/wellknown"
)

// hideStores hides the user's secrets. It comes after the settings' rules about reading, which decide what is masked.
func (b *builder) hideStores(repo git.Repo) {
	if b.Files.ShowCredentialStores {
		return
	}
	home := b.listHome()
	rarer := wellknown.MacStores
	if runtime.GOOS == "linux" {
		rarer = wellknown.LinuxStores
		b.hideBrowsers()
		b.hideBrowserCaches()
	}
	b.hide(b.home(".ssh"), publicSSHFiles(fspath.RealPath(b.home(".ssh")))...)
	b.hideSSHKeys()
	for _, store := range wellknown.Stores {
		for _, path := range home.paths(store) {
			b.hide(path)
		}
	}
	for _, stores := range [][]string{wellknown.RarerStores, rarer} {
		for _, store := range stores {
			if !home.awaits(store) {
				for _, path := range home.paths(store) {
					b.hide(path)
				}
			}
		}
	}
	for _, name := range wellknown.ClaudeStores {
		b.hide(fspath.Child(b.Places.ClaudeConfig, name))
	}
	for _, move := range wellknown.Moves {
		for _, path := range b.moved(move) {
			b.hide(path)
		}
	}
	b.hideTranscripts(home, repo)
	b.maskMixedFiles(home)
	b.hideBackups(home, rarer)
	if runtime.GOOS == "linux" {
		b.hideWindowsHomes()
	}
}

func (b *builder) hide(path string, except ...string) { b.hideAs("", path, except...) }

func (b *builder) hideAs(reason, path string, except ...string) {
	rule := b.storeRule(path)
	rule.Reason, rule.Except = reason, except
	b.follow(rule)
}

func (p *Policy) storeRule(path string) *rules.FileRule {
	return &rules.FileRule{PathRule: rules.Literal(rules.Builtin(rules.CredentialStore, p.Places.Tilde(path)), path), Effect: rules.HideStore}
}

// moved returns where a variable has put a store. KUBECONFIG is a list.
func (b *builder) moved(move wellknown.Move) (paths []string) {
	if move.Variable == "" {
		return nil
	}
	for _, dir := range filepath.SplitList(b.env.Get(move.Variable)) {
		if filepath.IsAbs(dir) && !fspath.Within(dir, "/dev") {
			paths = append(paths, filepath.Join(dir, move.File))
		}
	}
	return paths
}

// hideBrowsers hides only the first profile in a directory that is absent, since a headless browser must be able to make that.
func (b *builder) hideBrowsers() {
	for _, browser := range wellknown.CrashingBrowsers {
		for _, path := range b.inHome(browser) {
			if dir, _ := b.fs.Resolve(path); b.fs.Kind(dir) == fspath.Dir {
				b.hideAs(rules.BrowserProfiles, path, fspath.Child(dir, "Crash Reports"))
			} else {
				b.hideAs(rules.BrowserProfiles, fspath.Child(path, "Default"))
			}
		}
	}
}

// hideBrowserCaches hides those that are there. One listing costs a start less than a rule for each would.
func (b *builder) hideBrowserCaches() {
	for _, dir := range b.inHome(".cache/") {
		for _, name := range b.list(dir) {
			if slices.Contains(wellknown.BrowserCaches, name) {
				b.hide(fspath.Child(dir, name))
			}
		}
	}
}

// list returns the names in a directory. What the user cannot list, a command cannot either.
func (b *builder) list(dir string) (names []string) {
	if dir, _ = b.fs.Resolve(dir); b.fs.Kind(dir) != fspath.Dir {
		return nil
	}
	entries, _ := fspath.List(dir)
	for _, e := range entries {
		names = append(names, e.Name)
	}
	return names
}

// sourcedFiles returns the paths of the [wellknown.SourcedFiles] that are there.
func (h homeListing) sourcedFiles() (paths []string) {
	listed := map[string][]string{}
	if names := h.dirOf("").names; names != nil {
		listed[h.Places.Home] = slices.Collect(maps.Keys(names))
	}
	for _, pattern := range wellknown.SourcedFiles {
		parent, last := filepath.Split(pattern)
		if parent != "" && h.lacking(parent) != nil {
			continue
		}
		needed := wordIn(last)
		for _, dir := range h.inHome(parent) {
			if _, known := listed[dir]; !known {
				listed[dir] = h.list(dir)
			}
			for _, name := range listed[dir] {
				if !strings.Contains(name, needed) {
					continue
				} else if matches, _ := filepath.Match(last, name); matches { // the patterns are valid
					paths = append(paths, fspath.Child(dir, name))
				}
			}
		}
	}
	slices.Sort(paths)
	return paths
}

// wordIn returns letters that every match of a pattern has in a row. Looking for those is far quicker than matching.
func wordIn(pattern string) string {
	start := strings.IndexFunc(pattern, unicode.IsLetter)
	if start < 0 || strings.Count(pattern[:start], "[") > strings.Count(pattern[:start], "]") {
		return ""
	}
	return strings.TrimSuffix(pattern[start:], strings.TrimLeftFunc(pattern[start:], unicode.IsLetter))
}

// hideTranscripts hides what agents keep of other projects. In this project's directory they also keep a tool's long output, and their notes.
func (b *builder) hideTranscripts(home homeListing, repo git.Repo) {
	projects := slices.Compact(slices.DeleteFunc([]string{b.Places.Workspace, repo.Root, repo.MainRoot}, func(dir string) bool { return dir == "" }))
	for _, t := range wellknown.Transcripts {
		path := b.home(t.Dir)
		if rest, ok := strings.CutPrefix(t.Dir, claudeDir+"/"); ok {
			path = fspath.Child(b.Places.ClaudeConfig, rest)
		} else if home.awaits(t.Dir) {
			continue
		}
		dir, _ := b.fs.Resolve(path)
		var own []string
		for _, project := range projects {
			for _, name := range t.NamesOf(project, inputs.DirFS(dir)) {
				own = append(own, fspath.Child(dir, name))
			}
		}
		b.hideAs(rules.Transcripts, path, own...)
	}
}

// maskMixedFiles has copies shown of the files that mix secrets with settings.
func (b *builder) maskMixedFiles(home homeListing) {
	seen := map[string]bool{}
	b.Files.Frozen, b.Files.Arrivals = make(Frozen, len(wellknown.MixedFiles)), Arrivals{}
	home.expectSourced()
	for _, m := range b.Credentials.MaskFiles {
		seen[fspath.RealPath(m.File.Base)] = true // the user's own mask takes the default's place
	}
	for _, f := range append(slices.Clip(wellknown.MixedFiles), b.signIns()...) {
		paths := b.moved(f.Moved)
		if dir := home.lacking(f.Path); f.SignIn || dir == nil {
			paths = append(paths, home.paths(f.Path)...)
		} else {
			b.Files.Frozen[dir.pathOf(f.Path)] = FrozenFile{Absent: true}
		}
		for _, path := range paths {
			real, links := b.fs.Resolve(path)
			if b.expectInPlaceOf(path, links); !seen[real] {
				seen[real] = true
				b.maskMixedFile(f, path, real, links)
			}
		}
	}
	for _, path := range home.sourcedFiles() {
		// A copy of a store that a pattern happens to match would show more of it than its rule does.
		real, links := b.fs.Resolve(path)
		if seen[real] || !b.rules.Read(real).Allowed() {
			continue
		}
		seen[real] = true
		if ext := filepath.Ext(path); ext == ".zwc" || ext == ".swp" { // zsh's and Vim's binary forms, of which no copy can be made
			b.hide(path)
		} else {
			b.maskMixedFile(wellknown.MixedFile{Format: wellknown.Shell}, path, real, links)
		}
	}
}

func (b *builder) maskMixedFile(f wellknown.MixedFile, path, real string, links []string) {
	// A project's own file, or a tool's that the user has made writable, must stay a file that commands can make and change.
	writable := b.rules.Granted(real)
	inWorkspace := writable && fspath.Within(real, b.Places.Workspace)
	awaited := f.SignIn && (!writable || !f.Redirects)
	switch {
	case f.Redirects && inWorkspace && links == nil, b.isOpenedStore(fspath.Parent(real)):
		return
	case b.fs.Kind(real) == fspath.Absent:
		if awaited {
			b.hide(path)
		} else {
			b.freeze(real, FrozenFile{Absent: true})
		}
		return
	}
	data, err := git.ReadFile(real)
	if b.fs.Kind(real) == fspath.Dir || os.IsPermission(err) && !f.SignIn { // ~/.env is often a virtual environment
		return
	}
	found := f.Format.Find(string(data), b.Beside(real))
	m := DefaultMask{Rule: b.storeRule(path).Rule, Path: real, Format: f.Format, Tools: f.Tools}
	for _, host := range f.Hosts {
		m.Sites = append(m.Sites, wellknown.Site{Host: host})
	}
	m.note(found.Secrets)
	b.followNames(f, path, found)
	holdsSecret := err != nil || strings.Contains(string(data), "\x00") || // in UTF-16 none would be found
		slices.ContainsFunc(found.Secrets, func(s wellknown.Secret) bool { return b.Conceals(s) })
	// A planted link could lead to any store.
	showable := b.rules.MayShowCopy(real) && b.plantable(links) == ""
	switch {
	case f.SignIn && !f.Format.Follows(string(data)):
		b.hideAs("it is not in its tool's syntax, so no copy can be made", path)
	case !holdsSecret && (!awaited || !masksByDefault):
		if showable {
			b.freeze(real, FrozenFile{Content: string(data)})
		}
	case showable && masksByDefault && !inWorkspace: // where git would commit the copy
		m.Reason = rules.MaskedCopy
		b.add(rules.MaskFile, rules.Literal(m.Rule, path))
		b.Credentials.Defaults.Files = append(b.Credentials.Defaults.Files, m)
	default:
		if b.hide(path); showable {
			b.strip(f, string(data), found.Secrets)
		}
	}
}

// isOpenedStore reports whether dir is a credential store that the settings have opened again, with all that is in it.
func (b *builder) isOpenedStore(dir string) bool {
	return slices.ContainsFunc(b.rules.At(dir), func(r *rules.FileRule) bool { return r.Key == rules.CredentialStore }) && b.rules.Read(dir).Allowed()
}

// Conceals reports whether a secret that has been found in a file must be kept from the command.
func (p *Policy) Conceals(s wellknown.Secret) bool {
	return s.Variable == "" && (s.Assigned == "" || !p.Credentials.Passes(s.Assigned))
}

// Beside returns what reads the other files in a file's directory. It gives "" for one that a command could write.
func (p *Policy) Beside(path string) func(name string) string {
	return func(name string) string {
		other := fspath.Child(fspath.Parent(path), name)
		if p.Files.Rules.Write(fspath.RealPath(other)).Allowed() {
			return ""
		}
		data, _ := git.ReadFile(other) // without it, a secret has nowhere to go
		return string(data)
	}
}

// followNames masks the variables that a file names as a registry's token, and notes the certificates
// that it names. If a command could have written the file, it could have named any, for any host.
func (b *builder) followNames(f wellknown.MixedFile, path string, found wellknown.Findings) {
	named := slices.DeleteFunc(slices.Clone(found.Secrets), func(s wellknown.Secret) bool { return s.Variable == "" || len(s.Sites) == 0 })
	if len(named)+len(found.Authorities) == 0 || !masksByDefault || b.Plantable(path) {
		return
	}
	for _, s := range named {
		m := DefaultMask{Rule: rules.Builtin(MaskedToken, s.Variable), Sites: s.Sites, Tools: f.Tools}
		if s.Encoded {
			m.Format = wellknown.Base64
		}
		b.maskVariable(m)
	}
	for _, file := range found.Authorities {
		b.noteAuthority(file, f.Format.TrustVariable())
	}
}

func (b *builder) noteAuthority(file, variable string) {
	if file = fspath.ExpandHome(os.Expand(file, b.env.Get), b.Places.Home); filepath.IsAbs(file) {
		b.Credentials.Defaults.Authorities = append(b.Credentials.Defaults.Authorities, Authority{filepath.Clean(file), variable})
	}
}

const maxPublicKeys = 100

func publicSSHFiles(dir string) []string {
	entries, _ := inputs.ReadDir(dir) // what cannot be listed stays hidden
	var files []string
	keys := 0
	for _, e := range entries {
		isKey := strings.HasSuffix(e.Name(), ".pub") && keys < maxPublicKeys
		if !e.IsDir() && (isKey || e.Name() == "known_hosts" || e.Name() == "allowed_signers") {
			files = append(files, fspath.Child(dir, e.Name()))
			if isKey {
				keys++
			}
		}
	}
	return files
}
