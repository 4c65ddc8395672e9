package review

import (
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"sbx/internal/git"
	"sbx/internal/shell"
)

const (
	downloaders  = "curl wget fetch http https nc ncat"
	mainBranches = "main master trunk production"
)

// pastRunners drops the likes of "npx" and "bundle exec".
func pastRunners(words []shell.Word) []shell.Word {
	switch {
	case len(words) > 1 && shell.OneOf(words[0].Value, "npx bunx uvx"):
		return shell.SkipOptions(words[1:], "-p --package")
	case len(words) > 2 && shell.OneOf(words[0].Value+"-"+words[1].Value, "bundle-exec npm-exec pnpm-exec pnpm-dlx yarn-dlx uv-run poetry-run"):
		return shell.SkipOptions(words[2:], "")
	}
	return words
}

func isDownloader(c *shell.Command) bool { return shell.OneOf(c.Name(), downloaders) }

// runsPipedDownload tells `curl | python` from `curl | python -m json.tool`, which only reads data.
func runsPipedDownload(c *shell.Command, _ place) bool {
	if !slices.ContainsFunc(c.Feeders, isDownloader) {
		return false
	}
	operands := shell.Operands(c.Words[1:], "")
	if shell.OneOf(c.Name(), shell.Shells) || len(operands) == 0 {
		return true
	}
	return operands[0].Dynamic || shell.OneOf(operands[0].Value, "- /dev/stdin")
}

// runsSavedDownload finds `curl -o x.sh URL && sh x.sh`.
func runsSavedDownload(c *shell.Command, at place) bool {
	program := c.Words[0].Value
	if operands := shell.Operands(c.Words[1:], ""); shell.OneOf(c.Name(), interpreters) && len(operands) > 0 {
		program = operands[0].Value
	} else if !strings.Contains(program, "/") {
		return false
	}
	same := func(w shell.Word) bool { return path.Base(w.Value) == path.Base(program) }
	return slices.ContainsFunc(at.line.Commands, func(d *shell.Command) bool {
		return isDownloader(d) && (slices.ContainsFunc(d.Words[1:], same) ||
			slices.ContainsFunc(d.Root().Redirects, func(r shell.Redirect) bool { return same(r.Target) }))
	})
}

// refspecs returns what follows "git push REMOTE".
func refspecs(c *shell.Command) []string {
	operands := shell.Values(shell.Operands(c.Words[1:], "-C -o --push-option"))
	return operands[min(2, len(operands)):]
}

func forcesRef(c *shell.Command, _ place) bool {
	return slices.ContainsFunc(refspecs(c), func(ref string) bool { return strings.IndexAny(ref, "+:") == 0 })
}

func pushesToMain(c *shell.Command, at place) bool {
	refs := refspecs(c)
	if len(refs) == 0 && !slices.Contains(c.Args(), "--tags") {
		refs = []string{"HEAD"}
	}
	return slices.ContainsFunc(refs, func(ref string) bool {
		ref = ref[strings.IndexByte(ref, ':')+1:]
		if ref == "HEAD" || ref == "@" {
			ref = head(at.dir)
		}
		return shell.OneOf(strings.TrimPrefix(ref, "refs/heads/"), mainBranches)
	})
}

// head returns the ref that is checked out in dir, or "".
func head(dir string) string {
	repo, _ := git.Find(dir)
	if repo.GitDir == "" {
		return ""
	}
	f, err := os.OpenFile(filepath.Join(repo.GitDir, "HEAD"), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, 1024)) // an unknown branch is asked about
	return strings.TrimSpace(strings.TrimPrefix(string(data), "ref:"))
}

func discardsAll(c *shell.Command, _ place) bool {
	args := c.Args()
	return slices.ContainsFunc(args, func(arg string) bool { return shell.OneOf(arg, ". ./ :/ *") }) &&
		(!shell.HasOption(args, "-S --staged") || shell.HasOption(args, "-W --worktree"))
}

// mentions reports whether one of the terms is among the runs of letters in the command as written.
func mentions(c *shell.Command, terms string) bool {
	letters := strings.FieldsFunc(strings.ToLower(c.Root().String()), func(r rune) bool { return !unicode.IsLetter(r) })
	return slices.ContainsFunc(letters, func(word string) bool { return shell.OneOf(word, terms) })
}

func namesProduction(c *shell.Command, _ place) bool { return mentions(c, "prod production") }

// handlesText is true of programs whose arguments mention things without doing them.
func handlesText(c *shell.Command) bool {
	reads, writes := c.Files()
	return c.ReadOnly() || len(reads)+len(writes) > 0 || shell.OneOf(c.Name(), "git gh") || len(c.Root().Words) > 0 && c.Root().Name() == "git"
}

func deploysProduction(c *shell.Command, at place) bool {
	return !handlesText(c) && mentions(c, "deploy release promote") && namesProduction(c, at)
}

func migratesProduction(c *shell.Command, at place) bool {
	return !handlesText(c) && mentions(c, "migrate migration migrations alembic flyway liquibase goose") && namesProduction(c, at)
}

func dropsData(c *shell.Command, _ place) bool { return mentions(c, "drop truncate") }
