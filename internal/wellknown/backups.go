package wellknown

import (
	"path"
	"slices"
	"strings"
)

// backupWords are what people and editors add to the name of a copy. Numbers and dates count too.
var backupWords = []string{
	"bak", "bk", "bkp", "backup", "backups", "old", "orig", "original", "save", "saved", "copy", "prev", "previous", "disabled", "off",
	"swp", "swo", "un", "tar", "tgz", "gz", "xz", "bz", "zst", "zip", "rpmsave", "dpkg",
}

// An Original is a name that another may have been made from.
type Original struct {
	Name string
	// IsBackup is set if what has been added says so. Otherwise it could be anything, as in ".npmrc.work" or ".aws-sam".
	IsBackup bool
}

// Originals yields the names that this one extends.
func Originals(name string) func(func(Original) bool) {
	return func(yield func(Original) bool) {
		name, ext := name, path.Ext(name)
		if slices.Contains([]string{".example", ".sample", ".template", ".dist", ".md"}, ext) { // which are made to be read
			return
		} else if inner := strings.Trim(name, "#"); len(inner) == len(name)-2 && !yield(Original{inner, true}) { // Emacs's
			return
		} else if inner, ok := strings.CutPrefix(strings.TrimSuffix(name, ext), "."); ok && ext == ".swp" && !yield(Original{inner, true}) { // Vim's
			return
		}
		for end := 2; end < len(name); end++ {
			if isLetter(rune(name[end])) {
				continue
			}
			if !yield(Original{name[:end], saysBackup(name[end:])}) {
				return
			}
			// As in "settings-old.xml".
			if stem := len(name) - len(ext); end < stem && ext != "" && saysBackup(name[end:stem]) && !yield(Original{name[:end] + ext, true}) {
				return
			}
		}
	}
}

func isLetter(r rune) bool { return 'a' <= r|0x20 && r|0x20 <= 'z' }

func saysBackup(suffix string) bool {
	words := strings.FieldsFunc(strings.ToLower(suffix), func(r rune) bool { return !isLetter(r) })
	return len(words) == 0 || slices.Contains(backupWords, words[0]) || slices.Contains([]string{"bak", "backup", "old", "orig"}, words[len(words)-1])
}
