package hook

import (
	"bytes"
	"errors"
	"strings"

	"github.com/tailscale/hujson"

	"sbx/internal/jsonfile"
	"sbx/internal/shell"
	"sbx/internal/text"
	"sbx/profile"
)

// The entries of sbx in an agent's settings.

// restoreMark ends the hook's command if installing turned the agent's own sandbox off. It is a shell comment.
const restoreMark = " # sbx hook uninstall turns sandbox.enabled back on"

type handler struct {
	Type    string `json:"type,omitempty"`
	Command string `json:"command"`
	Timeout int64  `json:"timeout"`
	// These make Claude Code and Cursor block a call whose hook fails.
	OnFailure  string `json:"onFailure,omitempty"`
	FailClosed bool   `json:"failClosed,omitempty"`
}

type group struct {
	Hooks []handler `json:"hooks"`
}

func (in Installation) add(doc *jsonfile.Document) error {
	if jsonfile.Literal(doc.Find("disableAllHooks")) == "true" || jsonfile.Literal(doc.Find("hooksConfig", "enabled")) == "false" {
		return &profile.Error{Err: errors.New("the agent's settings turn all hooks off"), Hint: "remove disableAllHooks or hooksConfig.enabled first"}
	}
	// Agents let a call through if its hook crashes or is missing. Status 2 blocks it.
	command := text.Quote(in.Program) + " hook " + string(in.Agent)
	h := handler{Type: "command", Command: command + " || exit 2", Timeout: int64(agentTimeout.Seconds())}
	tool, prompt := in.Agent.events()
	enabled := doc.Find("sandbox", "enabled")
	if in.Agent == Claude && jsonfile.Literal(enabled) == "true" || bytes.Contains(doc.Bytes(), []byte(restoreMark)) {
		h.Command += restoreMark
		if enabled != nil {
			enabled.Value = hujson.Bool(false)
		}
	}
	switch in.Agent {
	case Claude:
		h.OnFailure = "block"
	case Gemini:
		h.Timeout = agentTimeout.Milliseconds()
	case Cursor:
		h.Type, h.FailClosed = "", true
		doc.Default("version", hujson.Int(1))
	}
	onPrompt := h
	if !in.Checkpoints {
		command += " --no-checkpoints"
	}
	onPrompt.Command = command + " || exit 2"
	return errors.Join(in.put(doc, tool, h), in.put(doc, prompt, onPrompt))
}

// put leaves an entry that is right where it is. There is no matcher, since a rule may name any tool.
func (in Installation) put(doc *jsonfile.Document, event string, h handler) error {
	keys, found := []string{"hooks", event}, false
	in.deleteOwn(doc.Find(keys...), func(command string) bool {
		keep := command == h.Command && !found
		found = found || keep
		return !keep
	})
	switch {
	case found:
		return nil
	case in.Agent == Cursor:
		return jsonfile.AppendItem(doc, keys, h)
	}
	return jsonfile.AppendItem(doc, keys, group{[]handler{h}})
}

// remove reports whether the agent's own sandbox is to be turned back on.
func (in Installation) remove(doc *jsonfile.Document) (restore bool) {
	hooks := doc.Find("hooks")
	emptied := jsonfile.DeleteFunc(hooks, func(entries *hujson.Value) bool {
		return in.deleteOwn(entries, func(command string) bool {
			restore = restore || strings.HasSuffix(command, restoreMark)
			return true
		})
	})
	jsonfile.DeleteFunc(doc.Find(), func(v *hujson.Value) bool { return emptied && v == hooks })
	return restore
}

// deleteOwn removes those of sbx's handlers that drop picks, and the groups that this empties.
func (in Installation) deleteOwn(entries *hujson.Value, drop func(command string) bool) (emptied bool) {
	return jsonfile.DeleteFunc(entries, func(entry *hujson.Value) bool {
		command := jsonfile.Literal(jsonfile.Member(entry, "command"))
		return in.isOwn(command) && drop(command) || in.deleteOwn(jsonfile.Member(entry, "hooks"), drop)
	})
}

func (in Installation) isOwn(command string) bool {
	written := shell.Parse(command).Written()
	if len(written) == 0 || len(written) > 2 || len(written) == 2 && written[1].Name() != "exit" {
		return false
	}
	args := written[0].Args()
	return len(args) >= 2 && args[0] == "hook" && args[1] == string(in.Agent) &&
		(strings.HasPrefix(written[0].Name(), "sbx") || written[0].Words[0].Value == in.Program)
}
