package hook

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"time"

	"sbx/cmd/sbx/internal/allow"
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
	// Allowing is no command at all: the shell carries out an `sbx allow` that a person has approved.
	Allowing Route = "allowing"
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

	// The rest is for Allowing. Digest is that of what the person is asked.
	Request *allow.Request `json:"request,omitempty"`
	Digest  string         `json:"digest,omitempty"`
	// Asker is the subagent, if any, that made the Call.
	Asker string `json:"asker,omitempty"`
	Call  string `json:"call,omitempty"`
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
func (c conversation) issue(p pass, asked bool) (string, error) {
	id := rand.Text()
	if p.Version = passVersion; asked {
		p.Command = passComment + id + "\n" + p.Command
	}
	data, err := json.Marshal(p)
	if err != nil {
		return "", err
	}
	dir := filepath.Dir(c.passPrefix())
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	prune(dir, passLife)
	return p.Command, os.WriteFile(c.passPrefix()+id, data, 0o600)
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

// revokeAnswered voids the passes of the questions about `sbx allow` that are over, since whoever asked has made another
// call. A yes has used its pass by then, so what is left was refused, and must not wait for a hook that rewrites a command to it.
func (c conversation) revokeAnswered(e *Event) error {
	for _, id := range c.passIDs() {
		// A hook that is installed in two files runs twice for one call.
		if p, ok := c.pass(id); ok && p.Route == Allowing && p.Asker == e.Subagent && (p.Call != e.CallID || p.Call == "") {
			if err := os.RemoveAll(c.passPrefix() + id); err != nil {
				return err
			}
		}
	}
	return nil
}

// pass reads one, unless it has been used or is too old.
func (c conversation) pass(id string) (p pass, ok bool) {
	path := c.passPrefix() + id
	data, _ := os.ReadFile(path) // another command has just used it
	info, err := os.Stat(path)
	ok = err == nil && time.Since(info.ModTime()) <= passLife && json.Unmarshal(data, &p) == nil && p.Version == passVersion
	return p, ok
}

// redeem uses up the pass for exactly this command. altered reports
// that there was one only for a command that has since had something put before it.
func (c conversation) redeem(command string) (used pass, altered bool) {
	for _, id := range c.passIDs() {
		p, ok := c.pass(id)
		if !ok {
			continue
		}
		// Of two shells that find one pass, only one can remove it.
		if p.Command == command && os.Remove(c.passPrefix()+id) == nil {
			return p, false
		}
		judged := strings.TrimPrefix(p.Command, passComment+id+"\n")
		altered = altered || command != judged && strings.HasSuffix(command, " "+judged)
	}
	return pass{}, altered
}
