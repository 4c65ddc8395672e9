package profile

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"sbx/internal/rules"
	"sbx/internal/settings"
)

// Checkpoints says when the workspace is recorded, how much of it, and for how long.
type Checkpoints struct {
	// BeforeRun asks for a checkpoint before every command.
	BeforeRun bool

	leaveOut, keep        []folderPattern
	maxAgeDays, maxSizeMB int
}

// MaxAge is how long a checkpoint is kept.
func (c *Checkpoints) MaxAge() time.Duration {
	return time.Duration(cmp.Or(c.maxAgeDays, 30)) * 24 * time.Hour
}

// MaxSize is how many bytes one workspace's checkpoints may take.
func (c *Checkpoints) MaxSize() int64 { return int64(cmp.Or(c.maxSizeMB, 10<<10)) << 20 }

// LeavesOut reports whether the folder at rel, a path from the workspace, is
// rebuildable. beside reports whether its parent holds a name.
func (c *Checkpoints) LeavesOut(rel string, beside func(name string) bool) bool {
	matches := func(p folderPattern) bool { return p.matches(rel) }
	// A branch may have any name, and is a folder in the git directory.
	if strings.Contains("/"+rel+"/", "/.git/") || slices.ContainsFunc(c.keep, matches) {
		return false
	}
	switch path.Base(rel) {
	case "node_modules", ".next", ".venv", ".tox", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache":
		return true
	case ".crush": // the agent's database, which it goes on writing through a rewind
		return true
	case "target": // elsewhere it is a common name for sources
		if beside("Cargo.toml") || beside("pom.xml") {
			return true
		}
	}
	return slices.ContainsFunc(c.leaveOut, matches)
}

// A folderPattern matches a name at any depth or, if anchored, a path from the workspace.
type folderPattern struct {
	glob     string
	anchored bool
}

func (p folderPattern) matches(rel string) bool {
	if !p.anchored {
		rel = path.Base(rel)
	}
	return rules.MatchPath(p.glob, rel)
}

func parseFolder(text string) (folderPattern, error) {
	text = strings.TrimRight(strings.TrimSuffix(text, "/**"), "/")
	text, anyDepth := strings.CutPrefix(text, "**/")
	p := folderPattern{glob: path.Clean(text), anchored: strings.Contains(text, "/")}
	switch first, _, _ := strings.Cut(p.glob, "/"); {
	case first == "" || first == "." || first == ".." || first == "~":
		return p, errors.New("it does not name a folder inside the workspace")
	case anyDepth && p.anchored || strings.Contains(text, "**"):
		return p, errors.New("** cannot stand there")
	}
	return p, nil
}

// checkpointKeys lets a repository record more, and less only once it is trusted.
func (c *collector) checkpointKeys(s *settings.Checkpoints) {
	to := &c.Checkpoints
	before := c.toggle("checkpoints.beforeRun", s.BeforeRun, true, 0, &to.BeforeRun)
	if !s.BeforeRun.Value {
		before.limits = c.notFromRepo()
	}
	var needsTrust limit
	if c.scope.IsRepo() {
		needsTrust = widens | lockAdmin
	}
	c.folders("checkpoints.leaveOut", s.LeaveOut, needsTrust, &to.leaveOut)
	c.folders("checkpoints.keep", s.Keep, 0, &to.keep)
	age, size := s.MaxAgeDays, s.MaxSizeMB
	c.set("checkpoints.maxAgeDays", strconv.Itoa(age.Value), age.Line, c.notFromRepo(), func() { to.maxAgeDays = age.Value })
	c.set("checkpoints.maxSizeMB", strconv.Itoa(size.Value), size.Line, c.notFromRepo(), func() { to.maxSizeMB = size.Value })
}

func (c *collector) folders(setting string, values []settings.String, limits limit, list *[]folderPattern) {
	for _, v := range values {
		p, err := parseFolder(v.Value)
		e := c.add(setting, v.Value, v.Line, limits, func() { *list = append(*list, p) })
		if err != nil {
			c.fail(e.Rule, err, `write a name such as "dist", or a path from the workspace such as "./web/dist"`)
		}
	}
}
