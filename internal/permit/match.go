package permit

import (
	"strings"

	"sbx/internal/permrule"
	"sbx/internal/shell"
	"sbx/profile"
)

// fits reports whether s is the pieces in order, with any text between them.
func fits(pieces []string, s string) bool {
	s, ok := strings.CutPrefix(s, pieces[0])
	if !ok || len(pieces) == 1 {
		return ok && s == ""
	}
	for _, piece := range pieces[1 : len(pieces)-1] {
		if _, s, ok = strings.Cut(s, piece); !ok {
			return false
		}
	}
	return strings.HasSuffix(s, pieces[len(pieces)-1])
}

func wildcard(pattern, s string) bool { return fits(strings.Split(pattern, "*"), s) }

// A commandPattern is the content of a Bash rule, cut at its wildcards.
type commandPattern []string

func parseCommandPattern(content string) commandPattern {
	const star = "\x00"
	content = strings.ReplaceAll(strings.TrimSpace(content), `\*`, star)
	pieces := strings.Split(content, "*")
	if prefix, ok := strings.CutSuffix(content, ":*"); ok {
		pieces = []string{strings.TrimSpace(prefix) + " ", ""}
	}
	for i := range pieces {
		pieces[i] = strings.ReplaceAll(pieces[i], star, "*")
	}
	return pieces
}

func (p commandPattern) exact() bool { return len(p) == 1 }

// openEnded reports whether p matches whatever further arguments a command is given.
func (p commandPattern) openEnded() bool { return len(p) > 1 && p[len(p)-1] == "" }

func (p commandPattern) matches(command string) bool {
	return fits(p, command) || len(p) == 2 && p[1] == "" && p[0] == command+" "
}

// spellings returns the texts that a deny or ask rule is tried on.
func spellings(c *shell.Command) []string {
	if len(c.Words) == 0 {
		return []string{c.String()}
	}
	args := ""
	if len(c.Words) > 1 {
		args = " " + strings.Join(c.Args(), " ")
	}
	texts := []string{c.String(), shell.Source(c.Words), c.Words[0].Value + args, c.Name() + args}
	if foldsCase {
		texts = append(texts, strings.ToLower(c.Name())+args)
	}
	return texts
}

// namesTool reports whether a rule's name, or glob of names, covers a tool.
func namesTool(name, tool string, list permrule.List) bool {
	if strings.HasPrefix(name, "mcp__") {
		name = strings.ReplaceAll(name, ".", "_")
		// A server's name may itself hold "__", so an allow rule covers only what is surely its own.
		if rest, ok := strings.CutPrefix(tool, name+"__"); ok {
			return list != permrule.Allow || strings.Count(name, "__") == 1 && !strings.Contains(rest, "__")
		}
	}
	return wildcard(name, tool)
}

func governs(r profile.PermissionRule, c Call, list permrule.List) bool {
	return r.Tool == string(c.Kind()) || namesTool(r.Tool, c.Tool, list)
}

// coversWhole reports whether a rule covers a call by its tool's name or a parameter.
func coversWhole(r profile.PermissionRule, c Call, list permrule.List) bool {
	if !governs(r, c, list) {
		return false
	}
	name, pattern, isParam := strings.Cut(r.Content, ":")
	name = strings.TrimSpace(name)
	if !isParam || list == permrule.Allow || shell.OneOf(name, "command file_path path notebook_path url") {
		return r.Content == ""
	}
	value, present := c.Input.scalar(name)
	return present && wildcard(strings.TrimSpace(pattern), value)
}

func find(rules []profile.PermissionRule, match func(profile.PermissionRule) bool) *profile.Rule {
	for i, r := range rules {
		if match(r) {
			return &rules[i].Rule
		}
	}
	return nil
}
