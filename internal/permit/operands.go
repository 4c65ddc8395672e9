package permit

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/permrule"
	"sbx/internal/shell"
	"sbx/profile"
)

func isStream(w shell.Word) bool {
	return shell.OneOf(w.Value, "/dev/null /dev/stdin /dev/stdout /dev/stderr") && w.Literal()
}

// redirected returns the files that c reads and writes by redirection, or as tee.
func redirected(c *shell.Command) (reads, writes []shell.Word) {
	for _, r := range c.Redirects {
		if r.Reads {
			reads = append(reads, r.Target)
		}
		if r.Writes {
			writes = append(writes, r.Target)
		}
	}
	if core, _ := c.Core(); len(core) > 0 && filepath.Base(core[0].Value) == "tee" {
		writes = append(writes, shell.Operands(core[1:], "")...)
	}
	return slices.DeleteFunc(reads, isStream), slices.DeleteFunc(writes, isStream)
}

func touched(c *shell.Command) (reads, writes []shell.Word) {
	reads, writes = redirected(c)
	moreReads, moreWrites := c.Files()
	return append(reads, moreReads...), append(writes, moreWrites...)
}

// fileRule returns the Read or Edit rule, of the deny or ask list, that a file named in the line meets.
func (h *lineJudge) fileRule(list permrule.List) (Decision, bool) {
	if !slices.ContainsFunc(h.rules(list), func(r profile.PermissionRule) bool { return r.Tool == string(Read) || r.Tool == string(Edit) }) {
		return Decision{}, false
	}
	noEdits := h.whole(list, Call{Tool: string(Edit)})
	for _, c := range h.line.Commands {
		reads, writes := touched(c)
		for i, w := range slices.Concat(reads, writes) {
			for _, t := range h.targets(w) {
				r := h.pathRule(list, Read, t)
				if i >= len(reads) && !isStream(w) {
					r = cmp.Or(r, noEdits, h.pathRule(list, Edit, t))
				}
				if r != nil {
					return byRule(profile.Verdict(list), r, w.Raw), true
				}
			}
		}
	}
	return Decision{}, false
}

func (h *lineJudge) protectedWrite() (Decision, bool) {
	for _, c := range h.line.Commands {
		_, writes := touched(c)
		for _, w := range writes {
			if slices.ContainsFunc(h.targets(w), h.isProtected) {
				return builtin(profile.Ask, "a protected path", w.Raw), true
			}
		}
	}
	return Decision{}, false
}

// unapprovedRedirect judges c's redirections as reads and edits.
func (h *lineJudge) unapprovedRedirect(c *shell.Command) (Decision, bool) {
	reads, writes := redirected(c)
	for i, w := range slices.Concat(reads, writes) {
		kind := Read
		if i >= len(reads) {
			kind = Edit
		}
		if !h.known(w) || kind == Read && len(h.dirs) > 1 && !filepath.IsAbs(w.Value) {
			return unsettled("the file is not known beforehand", w.Raw), true
		}
		inside := kind == Read || h.Mode == AcceptEdits || h.Mode == Auto
		if slices.ContainsFunc(h.targets(w), func(t target) bool {
			ruled := h.whole(permrule.Allow, Call{Tool: string(kind)}) != nil || h.pathRule(permrule.Allow, kind, t) != nil
			return kind == Edit && h.Mode == Plan || !ruled && (!inside || !h.inWorkingDirs(t))
		}) {
			return unsettled("no "+string(kind)+" rule allows it", w.Raw), true
		}
	}
	return Decision{}, false
}

// looksPastSandbox reports whether a command may read what only the sandbox keeps from
// it, as "git diff ~/.ssh/id x" does. Any word may be a path, or end in one.
func (h *lineJudge) looksPastSandbox(words []shell.Word) bool {
	return len(words) > 0 && slices.ContainsFunc(words[1:], func(w shell.Word) bool {
		if !w.Literal() || shell.HasOption([]string{w.Value}, "--no-index --untracked") {
			return true
		}
		path := w.Value
		if strings.HasPrefix(path, "--") {
			_, path, _ = strings.Cut(path, "=")
		} else if strings.HasPrefix(path, "-") {
			path = path[min(2, len(path)):]
		}
		t := h.target(h.Policy.Places.Dir, path)
		_, err := os.Lstat(t.real())
		return err == nil && (!h.inWorkingDirs(t) || !h.Policy.CheckRead(t.real()).Allowed())
	})
}

// isFileWork reports whether c only works on files in the working directories.
func (h *lineJudge) isFileWork(c *shell.Command) bool {
	if !c.IsFileWork() || slices.ContainsFunc(c.Words, func(w shell.Word) bool { return w.Dynamic }) {
		return false
	}
	reads, writes := c.Files()
	for _, w := range slices.Concat(reads, writes) {
		// A wildcard in the last name stays in its directory, unless it could match "..".
		plain := w
		plain.Glob = w.Glob && (hasWildcard(filepath.Dir(w.Pattern)) || strings.HasPrefix(filepath.Base(w.Value), "."))
		if !h.known(plain) || slices.ContainsFunc(h.targets(w), func(t target) bool { return !h.inWorkingDirs(t) }) {
			return false
		}
	}
	return true
}
