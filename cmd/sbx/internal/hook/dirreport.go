package hook

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"sbx/internal/fspath"
	"sbx/internal/layer"
	"sbx/internal/text"
	"sbx/profile"
)

// A DirReport carries the directory that a sandboxed script ended in out to the agent.
type DirReport struct {
	policy *profile.Policy
	// note is the file, in the sandbox's $TMPDIR, that the script writes.
	note string
}

// DirLink returns the path of a link that leads to where a script ended.
func DirLink(places profile.Places, name string) string {
	return filepath.Join(places.State, "cd", name)
}

// NewDirReport prepares a report for one run.
func NewDirReport(policy *profile.Policy) (*DirReport, error) {
	if policy.Files.Disabled { // then the launcher does not make it
		if err := os.MkdirAll(policy.Places.Temp, 0o700); err != nil {
			return nil, err
		}
	}
	return &DirReport{policy, filepath.Join(policy.Places.Temp, "sbx-cd-"+rand.Text())}, nil
}

// After returns code that runs an && list and, if that succeeds, notes its directory.
func (r *DirReport) After(list string) string {
	return list + " && { command pwd -P >| " + text.Quote(r.note) + " || :; } 2>/dev/null"
}

// Link makes the [DirLink] of that name. If the script noted no directory, it leads to where that began.
func (r *DirReport) Link(name string) error {
	dir := cmp.Or(r.take(), r.policy.Places.Dir)
	if name == "" || strings.Trim(name, "0123456789abcdef") != "" {
		return fmt.Errorf("%q is not the name of a link", name)
	}
	if _, err := os.Stat(dir); err != nil {
		dir = r.policy.Places.Workspace
	}
	link := DirLink(r.policy.Places, name)
	links := filepath.Dir(link)
	if err := os.MkdirAll(links, 0o700); err != nil {
		return err
	}
	prune(links, time.Minute) // a link is used at once
	fresh := filepath.Join(links, filepath.Base(r.note))
	return errors.Join(os.Symlink(dir, fresh), os.Rename(fresh, link))
}

// WriteFile writes the directory, if the script noted one, as pwd would. Where settings open the
// file's directory the script may have put a link or a file of its own there, so it is made anew.
func (r *DirReport) WriteFile(path string) error {
	dir := r.take()
	os.Remove(path) // if it stays, O_EXCL says so
	if dir == "" {
		return nil
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(dir + "\n")
	return errors.Join(err, f.Close())
}

// take removes the note. It returns the real path of the directory in it, or "" unless the script may read that.
func (r *DirReport) take() string {
	defer os.Remove(r.note)
	f, err := os.OpenFile(r.note, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	data, _ := io.ReadAll(io.LimitReader(f, 4096)) // checked below
	dir := strings.TrimSuffix(string(data), "\n")
	// One that is only in a layer does not exist out here. Given its parent, the agent still tells the model that it has gone back.
	if _, err := layer.DirOf(r.policy.Places).Find(dir); err == nil || errors.Is(err, layer.ErrLink) {
		for !fspath.Exists(dir) {
			dir = fspath.Parent(dir)
		}
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() || !filepath.IsAbs(dir) || !r.policy.CheckRead(dir).Allowed() {
		return ""
	}
	return fspath.RealPath(dir)
}
