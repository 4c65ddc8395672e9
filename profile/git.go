package profile

import (
	"cmp"
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/git"
	"sbx/internal/inputs"
	"sbx/internal/rules"
)

// maxWorktrees is how many linked worktrees are protected file by file. With
// more, their directory becomes read-only as a whole, to keep the mounts few.
const maxWorktrees = 16

// protectUnreservable protects a name whose mere presence changes what git does.
func (b *builder) protectUnreservable(path string) {
	if target := b.protect(path); target != "" {
		b.points.Add(target, fsplan.SetupSweep)
	}
}

func (b *builder) asNested(protect func()) {
	defer func(was bool) { b.nested = was }(b.nested)
	b.nested = true
	protect()
}

// protectTop keeps a working directory from becoming a repository that runs the command's code.
func (b *builder) protectTop(dir string) {
	b.protectUserConfigured(gitSite{})
	if !b.rules.Granted(dir) {
		return
	}
	if head := fspath.Child(dir, "HEAD"); b.fs.Kind(head) == fspath.Absent {
		b.protectUnreservable(head)
	} else {
		b.protectGitDir(dir, dir, "")
	}
	if dotGit := fspath.Child(dir, ".git"); b.fs.Kind(dotGit) == fspath.Absent {
		b.Files.NoRepo = append(b.Files.NoRepo, dir)
		if _, inRepo := git.Find(dir); !inRepo {
			b.protectUserConfigured(gitSite{checkout: dir}) // for the one that the command may make
		}
	} else if !slices.Contains(b.Files.Checkouts, dir) {
		b.protectCheckout(dir, "")
	}
}

// protectCheckout protects root/.git and what it leads to. own is the git
// directory of the workspace, if root is its checkout.
func (b *builder) protectCheckout(root, own string) {
	dotGit := fspath.Child(root, ".git")
	dir := git.Target(dotGit)
	switch {
	case b.fs.Kind(dotGit) == fspath.Link && dir != "" && b.fs.Kind(fspath.RealPath(dotGit)) == fspath.Dir:
		b.protectGitDir(dotGit, root, own) // by way of the link, which pins it
		return
	case b.fs.Kind(dotGit) != fspath.Dir:
		b.protect(dotGit)
	}
	if dir == "" {
		return
	}
	if common := git.Common(dir); common != "" && fspath.Parent(dir) == fspath.Child(common, "worktrees") {
		b.protectConfigured(gitSite{common, root}, dir)
		dir = common
	}
	b.protectGitDir(dir, root, own)
}

func (b *builder) protectGitDir(dir, checkout, own string) {
	b.protectConfigured(gitSite{dir, checkout}, cmp.Or(own, dir))
	if checkout != "" && !slices.Contains(b.Files.Checkouts, checkout) {
		b.Files.Checkouts = append(b.Files.Checkouts, checkout)
	}
	if b.gitDirs[dir] {
		return
	}
	b.gitDirs[dir] = true
	b.protect(fspath.Child(dir, "hooks"))
	configFile := b.protect(fspath.Child(dir, "config"))
	if configFile != "" && b.rules.Granted(configFile) && !b.nested {
		b.Files.GitConfigs = append(b.Files.GitConfigs, configFile)
	}
	for _, part := range rules.OptionalGitParts {
		b.protectUnreservable(fspath.Child(dir, part))
	}
	b.protectWorktrees(fspath.Child(dir, "worktrees"), own)
	b.protectModules(fspath.Child(dir, "modules"))
}

// protectWorktrees protects the git directories of linked worktrees, of which own may be one.
func (b *builder) protectWorktrees(worktrees, own string) {
	entries, _ := inputs.ReadDir(worktrees) // few repositories have any
	var each []string
	if len(entries) <= maxWorktrees {
		for _, e := range entries {
			each = append(each, fspath.Child(worktrees, e.Name()))
		}
	} else if own != "" && fspath.Parent(own) == worktrees {
		b.protect(worktrees, own)
		each = []string{own}
	} else {
		b.protect(worktrees)
	}
	for _, worktree := range each {
		protect := func() {
			b.protect(fspath.Child(worktree, "commondir"))
			b.protect(fspath.Child(worktree, "gitdir"))
			b.protectUnreservable(fspath.Child(worktree, "config.worktree"))
			if checkout := git.LinkedCheckout(worktree); checkout != "" && b.rules.Granted(checkout) {
				b.protectConfigured(gitSite{fspath.Parent(worktrees), checkout}, worktree)
			}
		}
		if worktree == own {
			protect()
		} else {
			b.asNested(protect)
		}
		b.protectModules(fspath.Child(worktree, "modules"))
	}
}

// protectModules protects the submodules under dir, whose names may hold slashes.
func (b *builder) protectModules(dir string) {
	if b.fs.Kind(dir) != fspath.Dir || !b.rules.Granted(dir) {
		return
	}
	entries, err := inputs.ReadDir(dir)
	if err != nil {
		b.protect(dir)
	}
	for _, e := range entries {
		module := fspath.Child(dir, e.Name())
		if b.fs.Kind(fspath.Child(module, "config")) != fspath.File {
			b.protectModules(module)
			continue
		}
		checkout := git.Checkout(module)
		b.protectGitDir(module, checkout, "")
		if checkout != "" && b.fs.Kind(fspath.Child(checkout, ".git")) == fspath.File {
			b.asNested(func() { b.protect(fspath.Child(checkout, ".git")) }) // which "git submodule deinit" removes
		}
	}
}
