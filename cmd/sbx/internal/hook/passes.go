package hook

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A Route is the way in which Claude Code's shell runs a command.
type Route string

// The routes.
const (
	Sandboxed Route = ""
	// Excluded is outside the sandbox, if excludedCommands still covers the command.
	Excluded Route = "excluded"
	// Unsandboxed is outside, with the user's aliases and environment: a person approved the command, or typed it.
	Unsandboxed Route = "unsandboxed"
)

const (
	passVersion = 1
	// passLife allows for a question that waits overnight.
	passLife    = 24 * time.Hour
	passComment = "# outside the sandbox, once: "
)

// A pass is the hook's word to the shell that one command of one conversation may leave
// the sandbox, once. It is a file in sbx's state, which no sandbox can read or write.
type pass struct {
	Version int    `json:"version"`
	Route   Route  `json:"route"`
	Command string `json:"command"`
}

// passPrefix starts the path of each of the conversation's passes. A random id ends it.
func (c conversation) passPrefix() string {
	state := filepath.Dir(filepath.Dir(string(c)))
	return filepath.Join(state, "passes", strings.TrimSuffix(filepath.Base(string(c)), ".json")+"-")
}

// passIDs lists the conversation's passes.
func (c conversation) passIDs() (ids []string) {
	if c == "" {
		return nil
	}
	dir, prefix := filepath.Split(c.passPrefix())
	entries, _ := os.ReadDir(dir) // with none, every command is sandboxed
	for _, e := range entries {
		if id, ok := strings.CutPrefix(e.Name(), prefix); ok {
			ids = append(ids, id)
		}
	}
	return ids
}

// issue writes a pass, and returns the text that it is good for. The hook never hears a
// person's answer, so a pass outlives a no. A command that they are asked about therefore
// gets the pass's id as a comment: no other call, before or after, has the same text.
func (c conversation) issue(route Route, command string, asked bool) (string, error) {
	id := rand.Text()
	if asked {
		command = passComment + id + "\n" + command
	}
	data, err := json.Marshal(pass{passVersion, route, command})
	if err != nil {
		return "", err
	}
	dir := filepath.Dir(c.passPrefix())
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	prune(dir, passLife, maxRecords)
	return command, os.WriteFile(c.passPrefix()+id, data, 0o600)
}

// revokeQuoted voids the passes whose ids are in a call. A model can find them in its transcript.
// A skill voids all, as its commands meet no hook and can piece an id together from its arguments.
func (c conversation) revokeQuoted(e *Event) error {
	for _, id := range c.passIDs() {
		for name, value := range e.Input {
			if e.Tool == "Skill" || bytes.Contains(value, []byte(id)) || strings.Contains(e.Input.Text(name), id) {
				if err := os.RemoveAll(c.passPrefix() + id); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// redeem uses up the pass for exactly this command. altered reports
// that there was one only for a command that has since had something put before it.
func (c conversation) redeem(command string) (route Route, altered bool) {
	for _, id := range c.passIDs() {
		var p pass
		path := c.passPrefix() + id
		data, _ := os.ReadFile(path) // another command has just used it
		info, err := os.Stat(path)
		if err != nil || time.Since(info.ModTime()) > passLife || json.Unmarshal(data, &p) != nil || p.Version != passVersion {
			continue
		}
		// Of two shells that find one pass, only one can remove it.
		if p.Command == command && os.Remove(path) == nil {
			return p.Route, false
		}
		judged := strings.TrimPrefix(p.Command, passComment+id+"\n")
		altered = altered || command != judged && strings.HasSuffix(command, " "+judged)
	}
	return Sandboxed, altered
}
