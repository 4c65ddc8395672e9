package profile

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/permrule"
	"sbx/internal/rules"
)

// People write a path in the syntax of the last tool that they used, and a deny that misses
// is silent. So a deny holds under every reading that its author may have meant. An allow has only the documented one.

// maxSpellings bounds what the braces in one entry come to.
const maxSpellings = 256

// spellings returns a denied path as it is written, and then as a shell or another kind of glob would take it.
func (c *collector) spellings(rule Rule, path string) []string {
	meant := permrule.AsItLooks(path)
	for _, variable := range [][2]string{{"HOME", "~"}, {"CLAUDE_PROJECT_DIR", "."}, {"PWD", "."}} {
		for _, name := range []string{"$" + variable[0], "${" + variable[0] + "}"} {
			if fspath.Within(meant, name) {
				meant = variable[1] + meant[len(name):]
			}
		}
	}
	all := []string{path}
	for pending := []string{meant}; len(pending) > 0; pending = pending[1:] {
		if !slices.Contains(all, pending[0]) {
			all = append(all, pending[0])
		}
		if pending = append(pending, alternatives(pending[0])...); len(all)+len(pending) > maxSpellings {
			c.fail(rule, errors.New("it stands for too many paths"), "write it as several entries")
			break
		}
	}
	return all
}

// alternatives expands the first "{a,b}" in a glob, or else the first "**" that touches other text, which in srt's globs crosses directories.
func alternatives(glob string) (globs []string) {
	if globs = rules.Alternatives(glob); globs != nil {
		return globs
	}
	parts := strings.Split(glob, "/")
	for i, part := range parts {
		// At the end it adds nothing, since a deny covers all that is beneath its match.
		if before, after, ok := strings.Cut(part, "**"); ok && strings.Trim(part, "*") != "" && (after != "" || i < len(parts)-1) {
			parts[i] = strings.TrimPrefix(before+"*/**/*", "*/") + strings.TrimLeft(after, "*")
			if after == "" {
				parts[i] = before + "*/**"
			}
			return []string{strings.Join(parts, "/")}
		}
	}
	return nil
}

// anchors returns where the source's relative denies start.
func (c *collector) anchors() []string {
	if c.alsoAt == "" || c.alsoAt == c.anchor {
		return []string{c.anchor}
	}
	return []string{c.anchor, c.alsoAt}
}

// pathReadings returns all that a sandbox path in a deny list may mean.
func (c *collector) pathReadings(rule Rule) (readings []rules.Pattern) {
	for _, text := range c.spellings(rule, rule.Text) {
		for _, anchor := range c.anchors() {
			// A fault in the documented reading has been reported.
			if p, err := rules.ParsePattern(text, anchor, c.Places.Home); err == nil && !slices.ContainsFunc(readings, p.Equal) {
				readings = append(readings, p)
			}
		}
	}
	return readings
}

// ruleReadings returns all that a permission rule may mean, the documented reading first.
func (c *collector) ruleReadings(rule Rule, parsed permrule.Rule, list permrule.List) (readings []PermissionRule) {
	r := PermissionRule{Rule: rule, Tool: parsed.Tool, Content: parsed.Content}
	switch {
	case r.Tool == "Bash" && list != permrule.Allow:
		for _, r.Content = range parsed.Commands() {
			readings = append(readings, r)
		}
		return readings
	case !slices.Contains(permrule.PathTools, r.Tool):
		return []PermissionRule{r}
	}
	add := func(path permrule.Path, current, source string) {
		r.Path = path
		r.Top, r.Deep = path.Compile([...]string{permrule.Current: current, permrule.Source: source, permrule.Home: c.Places.Home, permrule.Root: "/"})
		if !slices.ContainsFunc(readings, func(o PermissionRule) bool { return o.Top.Equal(r.Top) && o.Path.AnyDepth == path.AnyDepth }) {
			readings = append(readings, r)
		}
	}
	current, documented := c.Places.Workspace, parsed.Path(list)
	if c.above {
		current = c.anchor
	}
	if add(documented, current, c.anchor); list == permrule.Allow || r.Content == "" {
		return readings
	}
	texts := []string{r.Content}
	if !documented.Negated { // which opens
		texts = c.spellings(rule, r.Content)
	}
	for _, parsed.Content = range texts {
		path := parsed.Path(list)
		if add(path, current, c.anchor); c.alsoAt != "" {
			add(path, c.alsoAt, c.alsoAt)
		}
		if path.Anchor == permrule.Source && !path.Negated && c.mayBeAbsolute(rule, path) {
			// Without any of /etc, git and TLS fail.
			if r.toolsOnly = r.Tool == permrule.Read && strings.TrimRight(path.Glob, "/*") == "etc"; r.toolsOnly {
				c.warn(rule, "one slash makes it relative, so the machine's /etc is closed only to the agent's own tools", "to hide it from commands, most of which need it, start the path with //")
			}
			add(path, current, "/")
			r.toolsOnly = false
		}
	}
	return readings
}

// systemDirs are those that no command can do without. Projects have folders of the same names.
var systemDirs = []string{"/bin", "/sbin", "/lib", "/lib32", "/lib64", "/usr", "/dev", "/proc", "/sys"}

// mayBeAbsolute reports whether the author of a rule's "/x", which is relative, may have meant the machine's.
// What the workspace holds plays no part, or a command could turn the reading off by making a folder.
func (c *collector) mayBeAbsolute(rule Rule, path permrule.Path) bool {
	first, _, _ := strings.Cut(path.Glob, "/")
	top, _ := path.Compile([...]string{permrule.Source: "/", permrule.Root: "/"})
	switch dir := filepath.Join("/", first); {
	case dir == "/" || rules.IsGlob(first) || !fspath.Exists(dir):
		return false
	case top.Base != dir:
		return true
	case slices.Contains(systemDirs, dir):
		return false
	}
	// A container often has a project with an "app" folder at /app.
	top.Base = fspath.RealPath(top.Base)
	if top.Base == c.Places.Workspace || top.Covers(c.Places.Workspace) || top.Covers(c.Places.Temp) {
		c.warn(rule, "one slash makes it relative, so it leaves the machine's /"+first+" open", "to close that, and with it the workspace or $TMPDIR, start the path with //")
		return false
	}
	return true
}

// Matched returns the pattern that matches what the rule does in gitignore's terms: for "dir/**", what dir holds.
func (r PermissionRule) Matched() rules.Pattern {
	pattern := r.Top
	if r.Path.AnyDepth {
		pattern = r.Deep
	}
	if r.namesContents() {
		pattern.Glob = append(slices.Clip(pattern.Glob), "**", "*")
	}
	return pattern
}

func (r PermissionRule) namesContents() bool { return filepath.Base(r.Path.Glob) == "**" }

// Carves reports whether r is a negation that applies to an earlier rule.
func (r PermissionRule) Carves(earlier PermissionRule) bool {
	return r.Path.Negated && r.Tool == earlier.Tool && r.File == earlier.File && r.Path.Anchor == permrule.Current && earlier.Path.Anchor == permrule.Current
}

// exceptions returns those of the later negations that could take back some of what r closes in the sandbox.
// That hides the dir of "dir/**" whole, which costs one mount, unless a negation names something in it.
func (r PermissionRule) exceptions(later []PermissionRule) (unless []rules.Pattern) {
	for _, n := range later {
		name, spared := filepath.Base(r.Path.Glob), filepath.Base(n.Path.Glob)
		mayMeet := rules.IsGlob(name) && rules.IsGlob(spared) || rules.MatchName(name, spared) || rules.MatchName(spared, name)
		if r.namesContents() {
			mayMeet = strings.HasPrefix(n.Path.Glob, strings.TrimSuffix(r.Path.Glob, "**"))
		}
		if mayMeet && n.Carves(r) {
			unless = append(unless, n.Matched())
		}
	}
	return unless
}
