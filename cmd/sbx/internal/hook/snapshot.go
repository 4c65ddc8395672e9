package hook

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/secrets"
	"sbx/internal/text"
	"sbx/internal/wellknown"
	"sbx/profile"
)

// Inside returns the line's Script for the sandbox. Snapshots are hidden there, since
// aliases and functions hold secrets, so it sources a copy without those in place of its own.
func (l Line) Inside(policy *profile.Policy) (string, error) {
	rest, sources := strings.CutPrefix(l.Script, "source ")
	word, rest, quiet := strings.Cut(rest, " 2>/dev/null")
	before, snapshot := cutLastWord(word)
	if !sources || !quiet || before != "" || filepath.Base(filepath.Dir(snapshot)) != wellknown.Snapshots {
		return l.Script, nil
	} else if d := policy.CheckRead(snapshot); d.Allowed() || d.Rule.Scope != profile.ScopeBuiltin {
		return l.Script, nil
	} else if fspath.Parent(fspath.RealPath(snapshot)) != fspath.RealPath(filepath.Join(policy.Places.ClaudeConfig, wellknown.Snapshots)) {
		return l.Script, nil // it leads to another store
	}
	copied, err := copySnapshot(policy, snapshot)
	if fspath.IsAbsent(err) {
		return l.Script, nil // the line goes on without one
	} else if err != nil {
		return "", fmt.Errorf("copying your shell's aliases and functions: %w", err)
	}
	return "source " + text.Quote(copied) + " 2>/dev/null" + rest, nil
}

// copySnapshot makes the copy once. Each workspace's commands can read it, so it has none of the secrets that only some are passed.
func copySnapshot(policy *profile.Policy, snapshot string) (string, error) {
	info, err := os.Stat(snapshot)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(policy.Places.ClaudeConfig, wellknown.SnapshotCopies)
	version := sha256.Sum256(fmt.Append(nil, info.Size(), info.ModTime().UnixNano()))
	path := fmt.Sprintf("%s/%x-%s", dir, version[:4], filepath.Base(snapshot))
	if fspath.Exists(path) {
		return path, nil
	}
	data, err := git.ReadFile(snapshot)
	if err != nil {
		return "", err
	}
	// A sandbox waits before it shows a new directory that only its owner may read.
	if err := os.Mkdir(dir, 0o755); err == nil {
		_ = os.Chmod(dir, 0o755) // it only spares that wait
	} else if info, _ := os.Lstat(dir); info == nil || !info.IsDir() {
		return "", err
	}
	copies, _ := os.ReadDir(dir) // then old ones stay
	for _, e := range copies {
		if _, name, ok := strings.Cut(e.Name(), "-"); ok && !fspath.Exists(filepath.Join(filepath.Dir(snapshot), name)) {
			_ = os.Remove(filepath.Join(dir, e.Name())) // it holds no secret
		}
	}
	draft, err := os.CreateTemp(dir, ".new")
	if err != nil {
		return "", err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(wellknown.RewriteSnapshot(string(data), secrets.WithoutSecrets))
	if err = errors.Join(err, draft.Close()); err != nil {
		return "", err
	}
	return path, os.Rename(draft.Name(), path)
}
