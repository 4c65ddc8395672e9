package profile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/inputs"
	"sbx/internal/jsonfile"
	"sbx/internal/settings"
)

// ProjectFile is the name of sbx's own settings file in a workspace.
const ProjectFile = ".sbx.json"

// managedDir replaces the system's directory of managed settings. Only tests
// set it, some of them when linking, so variables in it are expanded.
var managedDir string

// A source is one file's settings, or the flags'.
type source struct {
	settings.File
	scope Scope
	// name is "" for flags.
	name string
	// anchor is where relative sandbox paths and the "/x" of rules start.
	anchor string
	// alsoAt, if set, is where its author may have thought that they start. Denies hold from there too.
	alsoAt string
	// above is a file in a parent of the workspace.
	above bool
	// srt marks an srt file, and srtKeys has the keys that only it can hold.
	srt     bool
	srtKeys *settings.SRT
	doc     *jsonfile.Document
	// omitted is a user file that --setting-sources left out.
	omitted bool
	// saved is the section of the user's sbx settings that holds this workspace's grants.
	saved bool
	// preset is the entry that named these settings, if they are a preset.
	preset    *Rule
	downloads downloads
}

func (s *source) isFlags() bool { return s.name == "" }

// userFile is the user's own settings file for sbx.
func (p Places) userFile() string { return filepath.Join(p.Config, "settings.json") }

// readSources reads every scope, in rising precedence.
func (p *Policy) readSources(opts Options) error {
	workspace := p.Places.Workspace
	localRoot, checkout := p.Places.localRoot()
	local := filepath.Join(localRoot, ".claude", "settings.local.json")
	files := slices.Concat([]source{
		{scope: ScopeUser, name: filepath.Join(p.Places.ClaudeConfig, "settings.json"), anchor: p.Places.ClaudeConfig, alsoAt: workspace},
		{scope: ScopeUser, name: p.Places.userFile(), anchor: p.Places.Config, alsoAt: workspace},
	}, slices.DeleteFunc(p.Places.sourcesAbove(), func(s source) bool { return s.name == local }), []source{
		{scope: ScopeProject, name: filepath.Join(workspace, ".claude", "settings.json"), anchor: workspace},
		{scope: ScopeProject, name: filepath.Join(workspace, ProjectFile), anchor: workspace},
		{scope: ScopeLocal, name: filepath.Join(workspace, ".claude", "settings.local.json"), anchor: workspace},
		{scope: ScopeLocal, name: local, anchor: workspace, alsoAt: checkout},
	})
	for _, s := range files {
		// In the home directory, the project's file is the user's.
		if slices.Contains(p.Files.SettingsFiles, s.name) {
			continue
		}
		p.Files.SettingsFiles = append(p.Files.SettingsFiles, s.name)
		s.omitted = opts.SettingSources != nil && !slices.Contains(opts.SettingSources, s.scope)
		if s.omitted && s.scope != ScopeUser {
			continue
		}
		if err := p.readIfPresent(s); err != nil {
			return err
		}
	}
	if err := p.readSettingsFlag(opts.Settings); err != nil {
		return err
	}
	p.sources = append(p.sources, flagSource(opts, p.Places.Dir))
	return p.readManaged(opts.Env)
}

// localRoot is the directory whose .claude holds the local settings: the main
// checkout, unless that is the home directory or another user's. checkout is the top of the workspace's own.
func (p Places) localRoot() (dir, checkout string) {
	repo, ok := git.Find(p.Workspace)
	if !ok || repo.MainRoot == p.Home || repo.MainRoot == p.Workspace {
		return p.Workspace, repo.Root
	}
	for _, name := range []string{".", ".git", ".claude"} {
		info, err := inputs.Lstat(filepath.Join(repo.MainRoot, name))
		if err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() {
			return p.Workspace, repo.Root
		}
	}
	return repo.MainRoot, repo.Root
}

func (p *Policy) readIfPresent(s source) error {
	doc, err := p.Places.readRewritten(s.name)
	switch {
	case fspath.IsAbsent(err), s.scope == ScopeManaged && errors.Is(err, jsonfile.ErrEmpty):
		return nil
	case errors.Is(err, fs.ErrPermission):
		return &Error{err, "sbx does not run without rules that the file may hold; make it readable, or check $HOME"}
	case errors.Is(err, syscall.EISDIR):
		if fspath.IsReserved(s.name) {
			return nil
		}
	}
	if err != nil {
		return err
	}
	return p.decode(&s, doc)
}

func (p *Policy) decode(s *source, doc *jsonfile.Document) error {
	decoder := jsonfile.Decoder{Shared: !s.srt, QuotedBools: s.scope == ScopeManaged}
	var err error
	if s.srt {
		err = decodeSRT(&decoder, doc, s)
	} else {
		err = cmp.Or(refuseSRTRestrictions(doc, s.name), decoder.Decode(doc, &s.File))
	}
	if err != nil {
		return err
	}
	var denying []string
	for _, key := range jsonfile.Keys(doc.Find()) {
		if s.srt {
			break
		} else if found, err := s.takeMisplacedDenies(doc, key); err != nil {
			return err
		} else if found {
			denying = append(denying, key)
		}
	}
	for _, warning := range decoder.Warnings {
		text := warning.Fault.Error() + " is ignored"
		if slices.Contains(denying, warning.Key) {
			text += ", but for its denies"
		}
		p.remark(s.name, Notice{text, warning.Fault.Hint})
	}
	s.doc = doc
	p.sources = append(p.sources, s)
	return nil
}

// readSettingsFlag reads the file or the inline JSON that --settings gives.
func (p *Policy) readSettingsFlag(value string) error {
	if value == "" {
		return nil
	}
	s := &source{scope: ScopeFlag, name: "--settings", anchor: p.Places.Workspace}
	var doc *jsonfile.Document
	var err error
	if strings.HasPrefix(strings.TrimSpace(value), "{") {
		doc, err = jsonfile.Parse(s.name, []byte(value))
	} else {
		s.name = fspath.Absolute(p.Places.Dir, fspath.ExpandHome(value, p.Places.Home))
		s.anchor, s.alsoAt = filepath.Dir(s.name), p.Places.Workspace
		p.Files.SettingsFiles = append(p.Files.SettingsFiles, s.name)
		doc, err = jsonfile.Read(s.name)
	}
	if fspath.IsAbsent(err) {
		return &Error{fmt.Errorf("the settings file %s does not exist", s.name), "--settings takes a file, or JSON that starts with {"}
	} else if err != nil {
		return err
	}
	if isSRT(doc) {
		s.srt, s.anchor, s.alsoAt = true, p.Places.Dir, ""
	}
	return p.decode(s, doc)
}

// readManaged reads the administrator's file, then its drop-ins by name.
func (p *Policy) readManaged(env Environ) error {
	dir := "/etc/claude-code"
	switch {
	case managedDir != "":
		dir = os.Expand(managedDir, env.Get)
	case runtime.GOOS == "darwin":
		dir = "/Library/Application Support/ClaudeCode"
		const profile = "/Library/Managed Preferences/com.anthropic.claudecode.plist"
		if _, err := inputs.Stat(profile); err == nil {
			p.Notices = append(p.Notices, Notice{"sbx does not read the managed preferences in " + profile, "ask your administrator to put them in " + dir + "/managed-settings.json"})
		}
	}
	p.Files.SettingsFiles = append(p.Files.SettingsFiles, dir)
	names := []string{filepath.Join(dir, "managed-settings.json")}
	dropInDir := filepath.Join(dir, "managed-settings.d")
	entries, err := inputs.ReadDir(dropInDir)
	if err != nil && !fspath.IsAbsent(err) {
		return err
	}
	dropIns := p.Places.knownIn(dropInDir)
	for _, e := range entries {
		dropIns = append(dropIns, e.Name())
	}
	slices.Sort(dropIns)
	for _, name := range slices.Compact(dropIns) {
		if strings.HasSuffix(name, ".json") && !strings.HasPrefix(name, ".") {
			names = append(names, filepath.Join(dropInDir, name))
		}
	}
	// Each is listed too, as it may be a link to a writable place.
	p.Files.SettingsFiles = append(p.Files.SettingsFiles, names...)
	for _, name := range names {
		if err := p.readIfPresent(source{scope: ScopeManaged, name: name, anchor: p.Places.Workspace}); err != nil {
			return err
		}
	}
	return nil
}
