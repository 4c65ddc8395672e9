package profile

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/gitdir"
)

// maxWorktrees is how many linked worktrees are protected file by file. With
// more, their directory becomes read-only as a whole, to keep the mounts few.
const maxWorktrees = 16

// protectUnreservable protects a name whose mere presence changes what git does.
func (b *builder) protectUnreservable(path string) {
	if target := b.protect(path); target != "" {
		b.mark(target, SetupSweep)
	}
}

func (b *builder) asNested(protect func()) {
	defer func(was bool) { b.nested = was }(b.nested)
	b.nested = true
	protect()
}

// protectTop keeps a working directory from becoming a repository that runs the command's code.
func (b *builder) protectTop(dir string) {
	if !b.rules.Granted(dir) {
		return
	}
	if head := child(dir, "HEAD"); b.fs.kind(head) == Absent {
		b.protectUnreservable(head)
	} else {
		b.protectGitDir(dir, dir, "")
	}
	if dotGit := child(dir, ".git"); b.fs.kind(dotGit) == Absent {
		b.Files.NoRepo = append(b.Files.NoRepo, dir)
	} else if !slices.Contains(b.Files.Checkouts, dir) {
		b.protectCheckout(dir, "")
	}
}

// protectCheckout protects root/.git and what it leads to. own is the git
// directory of the workspace, if root is its checkout.
func (b *builder) protectCheckout(root, own string) {
	dotGit := child(root, ".git")
	dir := gitdir.Target(dotGit)
	switch {
	case b.fs.kind(dotGit) == Link && dir != "" && b.fs.kind(RealPath(dotGit)) == Dir:
		b.protectGitDir(dotGit, root, own) // by way of the link, which pins it
		return
	case b.fs.kind(dotGit) != Dir:
		b.protect(dotGit)
	}
	if dir == "" {
		return
	}
	if common := gitdir.Common(dir); common != "" && Parent(dir) == child(common, "worktrees") {
		dir = common
	}
	b.protectGitDir(dir, root, own)
}

func (b *builder) protectGitDir(dir, checkout, own string) {
	config, _ := gitdir.ReadConfig(child(dir, "config")) // git stops at the same place
	perWorktree, _ := gitdir.ReadConfig(child(cmp.Or(own, dir), "config.worktree"))
	b.protectNamed(append(config, perWorktree...), dir, checkout, 0)
	for dir, config := range b.userGitConfig() {
		b.protectNamed(config, dir, checkout, 0)
	}
	if checkout != "" && !slices.Contains(b.Files.Checkouts, checkout) {
		b.Files.Checkouts = append(b.Files.Checkouts, checkout)
	}
	if b.gitDirs[dir] {
		return
	}
	b.gitDirs[dir] = true
	b.protect(child(dir, "hooks"))
	configFile := b.protect(child(dir, "config"))
	if configFile != "" && b.rules.Granted(configFile) && !b.nested {
		b.Files.GitConfigs = append(b.Files.GitConfigs, configFile)
	}
	b.protectUnreservable(child(dir, "commondir"))
	b.protectUnreservable(child(dir, "config.worktree"))
	b.protectWorktrees(child(dir, "worktrees"), own)
	b.protectModules(child(dir, "modules"))
}

// protectWorktrees protects the git directories of linked worktrees, of which own may be one.
func (b *builder) protectWorktrees(worktrees, own string) {
	entries, _ := os.ReadDir(worktrees) // few repositories have any
	var each []string
	if len(entries) <= maxWorktrees {
		for _, e := range entries {
			each = append(each, child(worktrees, e.Name()))
		}
	} else if own != "" && Parent(own) == worktrees {
		b.protect(worktrees, own)
		each = []string{own}
	} else {
		b.protect(worktrees)
	}
	for _, worktree := range each {
		protect := func() {
			b.protect(child(worktree, "commondir"))
			b.protect(child(worktree, "gitdir"))
			b.protectUnreservable(child(worktree, "config.worktree"))
		}
		if worktree == own {
			protect()
		} else {
			b.asNested(protect)
		}
		b.protectModules(child(worktree, "modules"))
	}
}

// protectModules protects the submodules under dir, whose names may hold slashes.
func (b *builder) protectModules(dir string) {
	if b.fs.kind(dir) != Dir || !b.rules.Granted(dir) {
		return
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		b.protect(dir)
	}
	for _, e := range entries {
		module := child(dir, e.Name())
		if b.fs.kind(child(module, "config")) != File {
			b.protectModules(module)
			continue
		}
		checkout := gitdir.Checkout(module)
		b.protectGitDir(module, checkout, "")
		if checkout != "" && b.fs.kind(child(checkout, ".git")) == File {
			b.protect(child(checkout, ".git"))
		}
	}
}

func (b *builder) userGitConfig() map[string]gitdir.Config {
	if b.userGit == nil {
		b.userGit = map[string]gitdir.Config{}
		xdg := filepath.Join(b.env.dir("XDG_CONFIG_HOME", b.home(".config")), "git", "config")
		for _, path := range []string{b.env.dir("GIT_CONFIG_SYSTEM", "/etc/gitconfig"), xdg, b.env.dir("GIT_CONFIG_GLOBAL", b.home(".gitconfig"))} {
			if config, _ := gitdir.ReadConfig(path); config != nil {
				b.protect(path)
				b.userGit[Parent(path)] = append(b.userGit[Parent(path)], config...)
			}
		}
	}
	return b.userGit
}

// An include is followed once for each checkout, from which its hooks' paths start.
type include struct{ path, checkout string }

// maxIncludes is git's own limit on the depth of includes.
const maxIncludes = 10

// protectNamed protects the hooks and included files that a configuration in dir names.
func (b *builder) protectNamed(config gitdir.Config, dir, checkout string, depth int) {
	hooks, includes := config.Paths()
	for _, path := range hooks {
		if checkout == "" || path == "" {
			continue
		}
		path = absolute(checkout, expandHome(path, b.Places.Home))
		if filepath.Base(path) == "_" {
			path = Parent(path) // husky's stubs run the scripts one level up
		}
		if !Within(path, "/dev") {
			b.protect(path)
		}
	}
	for _, path := range includes {
		path = absolute(dir, expandHome(path, b.Places.Home))
		// Git dies on an include that is a directory, so it cannot be reserved.
		b.protectUnreservable(path)
		if included, err := gitdir.ReadConfig(path); err == nil && depth < maxIncludes && !b.includes[include{path, checkout}] {
			b.includes[include{path, checkout}] = true
			b.protectNamed(included, Parent(path), checkout, depth+1)
		}
	}
}
