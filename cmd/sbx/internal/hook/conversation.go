package hook

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"sbx/internal/jsonfile"
	"sbx/internal/review"
	"sbx/profile"
)

const (
	recordVersion = 1
	maxRecords    = 1000
	recordLife    = 30 * 24 * time.Hour
)

// A record is what the hook remembers of one conversation.
type record struct {
	Version int `json:"version"`
	// Workspace is the project or, if the agent has named none, the first directory seen.
	Workspace string `json:"workspace,omitempty"`
	review.Tally
	// LastCall is the call that last changed the tally.
	LastCall string `json:"lastCall,omitempty"`
	// Hooked tells Claude Code's shell that the hook runs.
	Hooked bool `json:"hooked,omitempty"`
	// Oriented is set once the model has been told about the sandbox.
	Oriented bool `json:"oriented,omitempty"`
	// Recorded is the other worktree of which there has been a checkpoint since the last prompt.
	Recorded string `json:"recorded,omitempty"`
	// Prompts has the IDs of those that have been found in the agent's own records.
	Prompts string `json:"prompts,omitempty"`
	// Pending is the `sbx allow` that a person is being asked about through a [questionTool].
	Pending pendingQuestion `json:"pending,omitzero"`
	// SpentTyped is the time of the last "!" command that can let nothing more out of the sandbox.
	SpentTyped int64 `json:"spentTyped,omitempty"`
}

// A conversation is the path of a record, or "" if the agent gave no id.
type conversation string

func conversationOf(places profile.Places, agent, id string) conversation {
	if id == "" {
		return ""
	}
	return conversation(filepath.Join(places.State, "conversations", digest(agent, id)+".json"))
}

func (c conversation) read() (record, error) {
	data, err := os.ReadFile(string(c))
	if errors.Is(err, fs.ErrNotExist) {
		return record{Version: recordVersion}, nil
	}
	var r record
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if err == nil && r.Version != recordVersion {
		err = fmt.Errorf("its format is version %d, and this sbx reads version %d", r.Version, recordVersion)
	}
	if err != nil {
		return r, &profile.Error{Err: fmt.Errorf("reading %s: %w", c, err), Hint: "remove the file, or start a new conversation"}
	}
	return r, nil
}

// firstDir returns the conversation's workspace, which is dir if it had none.
func (c conversation) firstDir(dir string) (workspace string, err error) {
	err = c.update(func(r *record) {
		r.Workspace = cmp.Or(r.Workspace, dir)
		workspace = r.Workspace
	})
	return workspace, err
}

// update may call change twice: most calls change nothing, and those take no lock.
func (c conversation) update(change func(*record)) error {
	changed := func() (record, bool, error) {
		before, err := c.read()
		after := before
		change(&after)
		return after, err == nil && after != before && c != "", err
	}
	if _, differs, err := changed(); !differs {
		return err
	}
	return jsonfile.Edit(string(c), func(doc *jsonfile.Document) error {
		r, _, err := changed()
		if err != nil {
			return err
		}
		data, _ := json.Marshal(r) // its types cannot fail
		next, err := jsonfile.Parse(string(c), data)
		if err == nil {
			*doc = *next
			prune(filepath.Dir(string(c)), recordLife)
		}
		return err
	})
}

// prune leaves room for one more among the newest entries of dir. What it misses, the next call gets.
func prune(dir string, life time.Duration) {
	entries, _ := os.ReadDir(dir)
	var infos []fs.FileInfo
	for _, e := range entries {
		if info, err := e.Info(); err == nil {
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for i, info := range infos {
		if i >= maxRecords-1 || time.Since(info.ModTime()) > life {
			os.Remove(filepath.Join(dir, info.Name()))
		}
	}
}
