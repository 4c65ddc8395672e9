package profile

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"sbx/internal/fspath"
	"sbx/internal/inputs"
	"sbx/internal/jsonfile"
	"sbx/internal/rules"
	"sbx/internal/settings"
)

// srtTemp is writable under srt without being listed, if it exists.
const srtTemp = "/tmp/claude"

// srtFileKeys collects the four lists of an srt file's paths, and its defaults.
func (c *collector) srtFileKeys(file *settings.SRT) {
	f := &file.Filesystem
	c.srtPaths(settingAllowWrite, f.AllowWrite, nil)
	c.srtPaths(settingDenyWrite, f.DenyWrite, nil)
	// Where allowRead names the same path as denyRead, srt lets it win.
	var ties []rules.Pattern
	for _, e := range c.srtPaths(settingAllowRead, f.AllowRead, nil) {
		ties = append(ties, *e.paths)
	}
	c.srtPaths(settingDenyRead, f.DenyRead, ties)

	temp := fspath.Child(fspath.RealPath(filepath.Dir(srtTemp)), filepath.Base(srtTemp))
	if info, err := inputs.Lstat(temp); err == nil && info.IsDir() && int(info.Sys().(*syscall.Stat_t).Uid) == os.Getuid() {
		c.joinPaths(settingAllowWrite, rules.Literal(Rule{Key: "srt file", Text: srtTemp, Origin: Origin{Scope: c.scope, File: c.name}}, temp))
	}

	fallback := f.Default
	if top := file.Default; top.Value == "allow" {
		if rule := c.rule("default", top.Value, top.Line); runtime.GOOS != "darwin" || !file.Network.Default.IsSet() {
			c.fail(rule, errors.New(`srt takes it only on macOS, and with network.default set to "deny"`), `to open only writes, set filesystem.default to "allow"`)
		} else {
			c.warn(rule, "sbx opens writes for it, and keeps its other limits", "")
		}
		if !fallback.IsSet() {
			fallback = top
		}
	}
	if fallback.Value == "allow" && (!f.Disabled.IsSet() || f.Disabled.Value) {
		all := rules.Literal(c.rule("filesystem.default", fallback.Value, fallback.Line), "/")
		c.joinPaths(settingAllowWrite, all).limits |= lockFileRules
		c.joinPaths(settingUnprotect, all)
	}
}

func (c *collector) srtPaths(setting string, paths []jsonfile.At[settings.SRTPath], unless []rules.Pattern) (entries []*Entry) {
	for _, v := range paths {
		rule, text := c.rule(setting, v.Value.Path, v.Line), v.Value.Path
		p, err := rules.ParsePattern(text, c.anchor, c.Places.Home)
		readings := []rules.Pattern{p}
		switch {
		case v.Value.Literal && strings.TrimSpace(text) != "" && !strings.ContainsRune(text, 0):
			readings[0] = rules.Pattern{Base: c.anchored(text)}
		case err != nil:
			c.fail(rule, err, "")
		case setting == settingDenyRead || setting == settingDenyWrite:
			readings = c.pathReadings(rule)
		}
		for _, p := range readings {
			if glob := strings.Join(p.Glob, "/"); strings.Contains(glob, "[!") || strings.Contains(glob, "[^") {
				c.fail(rule, errors.New(`srt takes a "!" or "^" after "[" as a member of the class, and other tools as a negation`), "put it last, or list what the class should match")
			}
			entries = append(entries, c.joinPaths(setting, rules.PathRule{Rule: rule, Pattern: p, Unless: unless}))
		}
	}
	return entries
}

// writableInside returns the writable places that an srt file's denyRead leaves open. srt mounts them over what
// it has hidden, so denyRead ["~"] with allowWrite ["."] shows the project alone. Other files' denies stay whole.
func (b *builder) writableInside(deny rules.PathRule) (places []string) {
	isSRTs := func(s *source) bool { return s.srt && s.name == deny.File && s.scope == deny.Scope }
	if deny.Key != "denyRead" || slices.Contains(deny.Glob, "**") || !slices.ContainsFunc(b.sources, isSRTs) {
		return nil
	}
	deny.Base, _ = b.fs.Resolve(deny.Base)
	for _, r := range b.rules.All() {
		if r.Effect == rules.GrantWrite && r.File == deny.File && len(r.Glob) == 0 && deny.Covers(r.Base) &&
			(b.fs.Kind(r.Base) == fspath.Dir || !deny.Matches(r.Base)) {
			places = append(places, r.Base)
		}
	}
	return places
}
