package shell

import (
	"strings"
)

// HasOption reports whether args may hold one of the options: in a cluster, with a value or abbreviated.
func HasOption(args []string, options string) bool {
	for _, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		for option := range strings.FieldsSeq(options) {
			switch long := strings.HasPrefix(arg, "--"); {
			case len(name) < 2 || name[0] != '-' || name == "--":
			case long && strings.HasPrefix(option, name), !long && len(option) == 2 && strings.Contains(arg[1:], option[1:]):
				return true
			}
		}
	}
	return false
}

// Operands returns the words that are neither options nor their values, wherever they stand.
func Operands(words []Word, valued string) (operands []Word) {
	for i := 0; i < len(words); i++ {
		switch value := words[i].Value; {
		case value == "--":
			return append(operands, words[i+1:]...)
		case len(value) < 2 || value[0] != '-':
			operands = append(operands, words[i])
		case takesNext(value, valued):
			i++
		}
	}
	return operands
}

// GitValued are git's global options that take a value.
const GitValued = "-C -c --git-dir --work-tree --namespace --config-env --attr-source --super-prefix"

// SkipOptions returns the words after the leading options. valued lists those that take a value.
func SkipOptions(words []Word, valued string) []Word {
	for len(words) > 0 && strings.HasPrefix(words[0].Value, "-") {
		option := words[0].Value
		words = words[1:]
		if option == "--" {
			break
		}
		if takesNext(option, valued) && len(words) > 0 {
			words = words[1:]
		}
	}
	return words
}

func takesNext(option, valued string) bool {
	if strings.HasPrefix(option, "--") {
		return OneOf(option, valued)
	}
	// In a cluster, the first letter that takes a value takes the rest.
	for i := 1; i < len(option); i++ {
		if OneOf("-"+option[i:i+1], valued) {
			return i == len(option)-1
		}
	}
	return false
}
