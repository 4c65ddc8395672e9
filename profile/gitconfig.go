package profile

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/inputs"
	"sbx/internal/rules"
)

// Git's configuration names hooks, scripts and more configuration. Git runs
// them outside the sandbox, so those in a writable place are protected.

// A gitSite is where the relative paths of a configuration start. A bare
// repository has no checkout, and the user's own configuration at first has neither.
type gitSite struct{ dir, checkout string }

// An include is what is followed only once for each site: a file of configuration,
// a program's name, or with no path all of the user's own configuration.
type include struct {
	path string
	site gitSite
}

// maxIncludes is git's own limit on the depth of includes.
const maxIncludes = 10

// protectConfigured protects what git runs at site. own is the git directory that holds its "config.worktree".
func (b *builder) protectConfigured(site gitSite, own string) {
	b.protectUserConfigured(site)
	for _, path := range []string{fspath.Child(site.dir, "config"), fspath.Child(own, "config.worktree")} {
		b.followConfig(path, site, 0)
	}
}

// protectUserConfigured protects what the configuration that holds in every repository names at site.
func (b *builder) protectUserConfigured(site gitSite) {
	if b.userGit == nil {
		b.userGit = map[string]git.Config{}
		for _, path := range b.userGitFiles() {
			if b.fs.Kind(path) != fspath.Absent {
				b.protect(path)
				b.followConfig(path, gitSite{}, 0)
			} else if target, _ := b.fs.Resolve(path); b.rules.Access(target) == rules.Writable {
				b.protectUnreservable(path)
			}
		}
		b.protectNamed(git.FromEnv(b.env.Get), fspath.Child(b.Places.Dir, "the environment"), gitSite{}, 0)
	}
	if seen := (include{site: site}); site != (gitSite{}) && !b.includes[seen] {
		b.includes[seen] = true
		for _, file := range slices.Sorted(maps.Keys(b.userGit)) {
			b.protectNamed(b.userGit[file], file, site, 0)
		}
	}
}

// userGitFiles lists the usual files even where a variable replaces them, since the user's other shells may not set it.
func (b *builder) userGitFiles() []string {
	files := []string{"/etc/gitconfig", b.home(".gitconfig"), filepath.Join(b.env.dir("XDG_CONFIG_HOME", b.home(".config")), "git", "config")}
	for _, prefix := range b.gitPrefixes() {
		files = append(files, filepath.Join(prefix, "etc", "gitconfig"))
	}
	for _, variable := range []string{"GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL"} {
		if path := b.env.Get(variable); path != "" && path != os.DevNull {
			files = append(files, fspath.Absolute(b.Places.Dir, path))
		}
	}
	return files
}

// gitPrefixes returns where git may be installed: Homebrew's is a link, and looks on both sides of it.
func (b *builder) gitPrefixes() []string {
	git := b.inPath("git")
	if git == "" {
		return nil
	}
	target, _ := b.fs.Resolve(git)
	return slices.Compact([]string{fspath.Parent(fspath.Parent(git)), fspath.Parent(fspath.Parent(target))})
}

// inPath returns the file that $PATH gives for name, or "".
func (b *builder) inPath(name string) string {
	for dir := range strings.SplitSeq(b.env.Get("PATH"), ":") {
		if path := filepath.Join(dir, name); filepath.IsAbs(path) && b.fs.Kind(path) != fspath.Absent && isExecutable(path) {
			return path
		}
	}
	return ""
}

// protectInPath looks for each name once, since aliases share most of theirs.
func (b *builder) protectInPath(name string) {
	if b.includes[include{path: name}] {
		return
	}
	b.includes[include{path: name}] = true
	if path := b.inPath(name); path != "" && b.inReach(path) {
		b.protect(path)
	}
}

func isExecutable(path string) bool {
	info, err := inputs.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// inReach reports whether some rule lets the command write path, or a link on the way there.
func (b *builder) inReach(path string) bool {
	target, links := b.fs.Resolve(path)
	return b.rules.Granted(target) || slices.ContainsFunc(links, b.rules.Granted)
}

func (b *builder) followConfig(path string, site gitSite, depth int) {
	if depth > maxIncludes || b.includes[include{path, site}] {
		return
	}
	b.includes[include{path, site}] = true
	config, err := git.ReadConfigIfAny(path)
	// The user's git cannot read such a file either, unless a command closed it to blind sbx.
	if err != nil && (!errors.Is(err, fs.ErrPermission) || b.inReach(path)) {
		b.closeSite(site, path, err)
	}
	b.protectNamed(config, path, site, depth)
}

// closeSite makes read-only the places where a file that sbx cannot read may name a script.
func (b *builder) closeSite(site gitSite, file string, cause error) {
	places := []string{cmp.Or(site.checkout, site.dir)}
	if site == (gitSite{}) {
		places = []string{b.Places.Workspace}
		for _, r := range b.Files.WorkingDirs {
			places = append(places, r.Base)
		}
	}
	for _, place := range places {
		b.add(rules.DenyWrite, rules.Literal(rules.Builtin("sbx cannot read git's configuration", file), place))
	}
	b.notice("mend that file outside the sandbox", "%s stays read-only, because sbx cannot tell what git would run there: %s: %v",
		strings.Join(places, ", "), file, cause)
}

// protectNamed protects what config, which is in file, names. With no site, it keeps in userGit the variables that need one.
func (b *builder) protectNamed(config git.Config, file string, site gitSite, depth int) {
	for i, e := range config {
		b.noteSigning(e, site)
		if e.Name == "sslcainfo" && site == (gitSite{}) { // which $GIT_SSL_CAINFO overrules
			b.noteAuthority(e.Value, "")
		}
		needsSite := false
		for _, named := range config[i : i+1].Named(b.env.Get) {
			paths, err := b.expandGitPath(named.Path)
			if err != nil {
				b.closeSite(site, file, err)
			}
			for _, path := range paths {
				switch {
				case filepath.IsAbs(path):
					b.protectUsed(named.Use, tidy(path), site, depth)
				case named.Use == git.Include:
					b.protectUsed(named.Use, tidy(fspath.Parent(file)+"/"+path), site, depth)
				case named.Use == git.Program && !strings.Contains(path, "/"):
					b.protectInPath(path)
				case site == gitSite{}:
					needsSite = true
				default:
					b.protectUsed(named.Use, tidy(cmp.Or(site.checkout, site.dir)+"/"+path), site, depth)
					// The hooks of a push start in the git directory.
					if (named.Use == git.Hooks || e.Section == "hook") && site.dir != "" && site.checkout != "" {
						b.protectPushHook(named.Use, tidy(site.dir+"/"+path), site)
					}
				}
			}
		}
		if needsSite {
			b.userGit[file] = append(b.userGit[file], e)
		}
	}
}

// tidy cleans path unless that would drop a "link/..".
func tidy(path string) string {
	if strings.Contains(path+"/", "/../") {
		return path
	}
	return filepath.Clean(path)
}

// expandGitPath returns what a path that starts with "~" or "%(prefix)/" can mean.
func (b *builder) expandGitPath(path string) (paths []string, err error) {
	if rest, ok := strings.CutPrefix(path, "%(prefix)/"); ok {
		if filepath.IsAbs(rest) {
			return []string{rest}, nil
		}
		for _, prefix := range b.gitPrefixes() {
			paths = append(paths, prefix+"/"+rest)
		}
		return paths, nil
	}
	first, _, _ := strings.Cut(path, "/")
	name, isHome := strings.CutPrefix(first, "~")
	if !isHome || name == "" {
		return []string{fspath.ExpandHome(path, b.Places.Home)}, nil
	}
	inputs.Unwatchable() // accounts may come from a server
	account, err := user.Lookup(name)
	switch {
	case err == nil:
		return []string{account.HomeDir + path[len(first):]}, nil
	case name == b.env.Get("USER"): // who may be in a directory service, which a static binary cannot ask
		return []string{b.Places.Home + path[len(first):]}, nil
	}
	return nil, err
}

func (b *builder) protectUsed(use git.Use, path string, site gitSite, depth int) {
	target, _ := b.fs.Resolve(path)
	switch kind := b.fs.Kind(target); {
	case fspath.Within(target, "/dev") && !fspath.Within(target, "/dev/shm"):
	case use == git.Include:
		b.protectUnreservable(path) // git dies on an include that is a directory
		b.followConfig(path, site, depth+1)
	case use == git.Hooks:
		for _, path := range b.hookPlaces(path, site) {
			b.protect(path)
		}
	case use == git.Directory:
		b.protect(path)
	case !b.inReach(path):
	case use == git.Remote:
		if bare := b.fs.Kind(fspath.Child(target, "objects")) == fspath.Dir && b.fs.Kind(fspath.Child(target, "HEAD")) == fspath.File; bare && !b.gitDirs[target] {
			b.asNested(func() { b.protectGitDir(target, "", "") })
		}
	case kind == fspath.Dir: // as in "go run ./cmd/x", which is ordinary source
	case use != git.Operand || isExecutable(target):
		b.protect(path)
	}
}

// hookPlaces returns a directory of hooks, or the hooks' own names if it also holds the project.
func (b *builder) hookPlaces(dir string, site gitSite) (paths []string) {
	if filepath.Base(dir) == "_" { // husky's stubs run the scripts one level up
		if paths = b.hookPlaces(fspath.Parent(dir), site); len(paths) > 1 || b.fs.Kind(dir) == fspath.Link {
			paths = append(paths, dir)
		}
		return paths
	}
	target, _ := b.fs.Resolve(dir)
	if !fspath.Within(b.Places.Workspace, target) && !fspath.Within(site.checkout, target) && !fspath.Within(site.dir, target) {
		return []string{dir}
	}
	for _, name := range git.HookNames() {
		paths = append(paths, fspath.Child(dir, name))
	}
	return paths
}

// protectPushHook leaves no placeholder, since few repositories are ever pushed to.
func (b *builder) protectPushHook(use git.Use, path string, site gitSite) {
	paths := []string{path}
	if use == git.Hooks {
		paths = b.hookPlaces(path, site)
	} else if target, _ := b.fs.Resolve(path); use == git.Operand || b.fs.Kind(target) == fspath.Dir {
		return
	}
	for _, path := range paths {
		b.protectUnreservable(path)
	}
}
