package permit

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"sbx/internal/fspath"
	"sbx/internal/shell"
	"sbx/profile"
)

// A tool that sbx does not know runs outside the sandbox too, so the paths and URLs in its input are judged.
// What each is for shows only in the words of the tool's name and of the parameter's.
const (
	textWords = "text content contents body message prompt query question answer description title subject summary label reason comment " +
		"note notes pattern regex string old new code script sql plan preview form thought"
	pathWords   = "path paths file files filename filenames filepath dir dirs directory directories folder root cwd attachment attachments"
	urlWords    = "url urls uri uris href endpoint"
	sourceWords = "source src from input local template"
	outputWords = "out output dest destination save"
	writeVerbs  = "write edit create save append update patch replace put mkdir touch chmod copy download export"
	removeVerbs = "delete remove rm unlink move mv rename"
	searchVerbs = "search grep archive zip"
)

// textTools are those of Claude Code's own that only pass their input on, to the model or the person.
const textTools = "StructuredOutput Skill AskUserQuestion TaskCreate TaskUpdate ReportFindings"

// maxNamed bounds the work for one call.
const maxNamed = 10_000

// objectToNamed returns the strictest objection to what a call's input names.
func (j *Judge) objectToNamed(c Call) (worst Decision, found bool) {
	if shell.OneOf(c.Tool, textTools) {
		return worst, false
	}
	calls := named(c)
	if len(calls) > maxNamed {
		return builtin(profile.Deny, fmt.Sprintf("it names more than %d paths and URLs", maxNamed), ""), true
	}
	lenient := *j
	lenient.Mode = Bypass // the mode is for the tool itself: here only rules count
	for _, one := range calls {
		d := lenient.Decide(one)
		if d.Allowed() || found && d.Verdict != profile.Deny {
			continue
		}
		if worst, found = d, true; d.Part == "" && one.Kind() != WebFetch { // a URL may hold a password
			worst.Part = one.Subject
		}
		if d.Verdict == profile.Deny {
			break
		}
	}
	return worst, found
}

// named returns a call of a file or fetch tool for each path or URL in the input, however deep.
func named(c Call) (calls []Call) {
	verbs := words(c.Tool)
	if i := strings.LastIndex(c.Tool, "__"); i >= 0 {
		verbs = words(c.Tool[i:])
	}
	var walk func(key []string, value any)
	walk = func(key []string, value any) {
		switch v := value.(type) {
		case string:
			if tool, subject := use(verbs, key, strings.TrimSpace(v)); tool != "" && len(calls) <= maxNamed {
				calls = append(calls, Call{Tool: tool, Subject: subject, implied: true})
			}
		case []any:
			for _, item := range v {
				walk(key, item)
			}
		case map[string]any:
			for _, name := range slices.Sorted(maps.Keys(v)) {
				walk(words(name), v[name])
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Input)) {
		var value any
		_ = json.Unmarshal(c.Input[name], &value) // it was parsed as part of the input
		walk(words(name), value)
	}
	return calls
}

// use returns the tool that does what the call seems to do with one value, or "" if that is mere text.
func use(verbs, key []string, value string) (tool, subject string) {
	last := key[max(0, len(key)-1):]
	isPath, isURL := hasAny(last, pathWords) || hasAny(key, pathWords) && hasAny(last, "name names"), hasAny(last, urlWords)
	if value == "" || hasAny(last, textWords) {
		return "", ""
	}
	spaced := strings.ContainsFunc(value, unicode.IsSpace)
	scheme, rest, _ := strings.Cut(value, ":")
	switch scheme = strings.ToLower(scheme); {
	case shell.OneOf(scheme, "http https ws wss") && rest != "" && (isURL || !spaced):
		return "WebFetch", strings.Replace(scheme, "ws", "http", 1) + ":" + rest
	case scheme == "file" && strings.HasPrefix(rest, "/"):
		value, isPath = "/"+strings.TrimLeft(rest, "/"), true
		if u, err := url.Parse("file:" + rest); err == nil {
			value = u.Path
		}
	case isURL && !filepath.IsAbs(value):
		if host, _, _ := strings.Cut(value, "/"); strings.Contains(strings.Trim(host, "."), ".") && !strings.Contains(value, "://") && !spaced {
			return "WebFetch", "https://" + value
		}
		return "", ""
	}
	moved := hasAny(last, sourceWords+" "+outputWords) && !spaced && hasAny(verbs, "copy "+removeVerbs)
	isPath = isPath || hasAny(last, "source") && hasAny(verbs, "read")
	standsAlone := isRooted(value) && (!spaced || fspath.Exists(value))
	if !isPath && !moved && !standsAlone || isRemote(value) {
		return "", ""
	}
	switch {
	case hasAny(key, outputWords), hasAny(verbs, removeVerbs) && (isPath || moved),
		hasAny(verbs, writeVerbs) && (isPath || hasAny(last, "target to")) && !hasAny(key, sourceWords+" attachment attachments cwd"):
		return "Write", value
	case hasAny(verbs, searchVerbs):
		return "Grep", value
	}
	return "Read", value
}

func isRooted(path string) bool { return filepath.IsAbs(path) || strings.HasPrefix(path, "~/") }

// isRemote is true of what cannot be a path here, such as "/api/users" or a whole document.
func isRemote(path string) bool {
	top, _, _ := strings.Cut(strings.TrimPrefix(filepath.Clean(path), "/"), "/")
	tooLong := slices.ContainsFunc(strings.Split(filepath.Clean(path), "/"), func(name string) bool { return len(name) > 255 })
	return tooLong || filepath.IsAbs(path) && !fspath.Exists("/"+top) && !isOpaque("/"+top)
}

// words splits snake_case, kebab-case and camelCase.
func words(name string) []string {
	var spaced strings.Builder
	var previous rune
	for _, r := range name {
		if unicode.IsUpper(r) && unicode.IsLower(previous) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) })
}

func hasAny(words []string, list string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return shell.OneOf(word, list) })
}
