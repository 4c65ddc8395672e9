package views

import (
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/rules"
)

// Git stops at an untracked file that it can neither read nor remove. So the commands that gather untracked files are told to
// ignore the hidden ones, which makes no difference to one that is tracked. That lasts only while such a git runs:
// a switch or a merge takes an ignored file for one that it may overwrite, and must go on refusing to.

// gatherers are those commands.
var gatherers = []string{"add", "stage", "stash", "clean", "status", "ls-files"}

// maxIgnored bounds the list, since git compares each of its lines with every name.
const maxIgnored = 500

// toIgnore returns the hidden files that a git which is starting should take no notice of, if it is one.
func (h *Holder) toIgnore(hidden, args []string) (paths []string) {
	command, rest := gitCommand(args)
	if !slices.Contains(gatherers, command) {
		return nil
	}
	for _, path := range hidden {
		// "git add" fails if it is given an ignored name, even one to leave out. For one to add, sbx has the better explanation.
		isNamed := (command == "add" || command == "stage") && slices.ContainsFunc(rest, func(arg string) bool {
			return slices.Contains(strings.FieldsFunc(arg, func(r rune) bool { return strings.ContainsRune("/:!^)", r) }), filepath.Base(path))
		})
		if !isNamed && h.Rules.Access(path) == rules.Hidden {
			paths = append(paths, path)
		}
	}
	// The deepest are mostly a dependency's, which git ignores anyway.
	slices.SortStableFunc(paths, func(a, b string) int { return strings.Count(a, "/") - strings.Count(b, "/") })
	return paths[:min(len(paths), maxIgnored)]
}
