package hook

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"sbx/internal/text"
	"sbx/profile"
)

// A DirReport carries the directory that a sandboxed script ended in out to the agent's shell.
type DirReport struct {
	policy *profile.Policy
	// note is the name, in the sandbox's $TMPDIR, of the file that the script writes.
	note, link string
}

// DirLink returns the path of a link that leads to where a script ended.
func DirLink(places profile.Places, name string) string {
	return filepath.Join(places.State, "cd", name)
}

// NewDirReport prepares the link of the given name.
func NewDirReport(policy *profile.Policy, name string) (*DirReport, error) {
	if name == "" || strings.Trim(name, "0123456789abcdef") != "" {
		return nil, fmt.Errorf("%q is not the name of a link", name)
	}
	if policy.Files.Disabled { // then the launcher does not make it
		if err := os.MkdirAll(policy.Places.Temp, 0o700); err != nil {
			return nil, err
		}
	}
	return &DirReport{policy, "sbx-cd-" + rand.Text(), DirLink(policy.Places, name)}, nil
}

// Script returns code that runs script and, if that succeeds, notes its directory.
func (r *DirReport) Script(script string) string {
	return "eval " + text.Quote(" "+script) + " && { command pwd -P >| " + text.Quote(filepath.Join(r.policy.Places.Temp, r.note)) + " || :; } 2>/dev/null"
}

// Publish makes the link. If the script noted no directory that it can read, that leads to where it began.
func (r *DirReport) Publish() error {
	dir := r.noted()
	if info, err := os.Stat(dir); err != nil || !info.IsDir() || !filepath.IsAbs(dir) || !r.policy.CheckRead(dir).Allowed() {
		dir = r.policy.Places.Dir
	}
	if _, err := os.Stat(dir); err != nil {
		dir = r.policy.Places.Workspace
	}
	links := filepath.Dir(r.link)
	if err := os.MkdirAll(links, 0o700); err != nil {
		return err
	}
	prune(links, time.Minute, maxRecords) // a link is used at once
	fresh := filepath.Join(links, r.note)
	return errors.Join(os.Symlink(profile.RealPath(dir), fresh), os.Rename(fresh, r.link))
}

func (r *DirReport) noted() string {
	path := filepath.Join(r.policy.Places.Temp, r.note)
	defer os.Remove(path)
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	data, _ := io.ReadAll(io.LimitReader(f, 4096)) // Publish checks it
	return strings.TrimSuffix(string(data), "\n")
}
