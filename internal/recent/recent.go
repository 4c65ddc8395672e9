// Package recent remembers what sandboxes have refused lately, for `sbx allow` to offer.
// Each refusal is a file in sbx's state, so runs need no lock. A command chooses
// what it is refused, so a record is only ever a suggestion, to be shown and asked about.
package recent

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/profile"
)

const (
	version = 1
	// life and most bound the records, of all workspaces together.
	life = 7 * 24 * time.Hour
	most = 200
)

// A Refusal is the grant that would have let something through, and when it was last wanted.
type Refusal struct {
	Version int `json:"version"`
	profile.Grant
	Time time.Time `json:"time"`
}

func dirOf(places profile.Places) string { return filepath.Join(places.State, "refusals") }

// Note records a refusal. If it cannot, the list to pick from is shorter, and the refusal's own hint still holds.
func Note(places profile.Places, g profile.Grant) {
	dir, sum := dirOf(places), sha256.Sum256([]byte(g.String()))
	data, _ := json.Marshal(Refusal{version, g, time.Now()}) // its types cannot fail
	if os.MkdirAll(dir, 0o700) != nil || os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s-%x", places.WorkspaceID(), sum[:8])), data, 0o600) != nil {
		return
	}
	entries, _ := os.ReadDir(dir)
	if len(entries) <= most {
		return
	}
	var infos []fs.FileInfo
	for _, e := range entries {
		if info, err := e.Info(); err == nil {
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range infos[min(len(infos), most*3/4):] { // so that the next few need not look
		os.Remove(filepath.Join(dir, info.Name()))
	}
}

// List returns the workspace's refusals, newest first. It skips a record that is half written, or of another version.
func List(places profile.Places) (refusals []Refusal) {
	entries, _ := os.ReadDir(dirOf(places)) // there may be none
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), places.WorkspaceID()+"-") {
			continue
		}
		var r Refusal
		data, _ := os.ReadFile(filepath.Join(dirOf(places), e.Name()))
		if json.Unmarshal(data, &r) == nil && r.Version == version && time.Since(r.Time) < life {
			refusals = append(refusals, r)
		}
	}
	slices.SortFunc(refusals, func(a, b Refusal) int { return b.Time.Compare(a.Time) })
	return refusals
}
