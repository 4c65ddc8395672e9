package hook

import (
	"errors"
	"path/filepath"
	"strings"

	"github.com/tailscale/hujson"

	"sbx/internal/fspath"
	"sbx/internal/jsonfile"
	"sbx/internal/shell"
	"sbx/internal/text"
	"sbx/profile"
)

// The entries of sbx in an agent's settings.

// restoreMark ends the hook's command if installing turned the agent's own sandbox off. It is a shell comment.
const restoreMark = " # sbx hook uninstall turns sandbox.enabled back on"

type handler struct {
	Type string `json:"type,omitempty"`
	// Name keeps Gemini CLI from dropping a project's entry as a repeat of the user's.
	Name    string `json:"name,omitempty"`
	Command string `json:"command"`
	// Timeout is in seconds, but for Gemini CLI. TimeoutMS is Kiro's.
	Timeout   int64 `json:"timeout,omitempty"`
	TimeoutMS int64 `json:"timeout_ms,omitempty"`
	// These make Claude Code, Cursor and goose block a call whose hook fails.
	OnFailure  string `json:"onFailure,omitempty"`
	FailClosed bool   `json:"failClosed,omitempty"`
	WhenFailed string `json:"on_failure,omitempty"`
}

type group struct {
	Hooks []handler `json:"hooks"`
}

func (in Installation) add(doc *jsonfile.Document) error {
	if jsonfile.Literal(doc.Find("disableAllHooks")) == "true" || jsonfile.Literal(doc.Find("hooksConfig", "enabled")) == "false" {
		return &profile.Error{Err: errors.New("the agent's settings turn all hooks off"), Hint: "remove disableAllHooks or hooksConfig.enabled first"}
	}
	// Agents let a call through if its hook crashes or is missing. Status 2 blocks it.
	command := text.Quote(in.Program) + " hook " + in.Agent.Name
	h := handler{Type: "command", Command: command + besideFlags(in.Beside) + " || exit 2", Timeout: int64(agentTimeout.Seconds())}
	if in.Agent.promptEvent == "" { // the one hook takes the checkpoints too
		h.Command = shell.Join(in.call()) + " || exit 2"
	}
	if in.Agent.prepare != nil {
		if err := in.Agent.prepare(in, doc, &h); err != nil {
			return err
		}
	}
	onPrompt := h
	if !in.Checkpoints {
		command += " --no-checkpoints"
	}
	onPrompt.Command = command + " || exit 2"
	var errs []error
	for _, event := range append([]string{in.Agent.toolEvent}, in.Agent.moreEvents...) {
		errs = append(errs, in.put(doc, event, h))
	}
	if in.Agent.promptEvent != "" {
		errs = append(errs, in.put(doc, in.Agent.promptEvent, onPrompt))
	}
	return errors.Join(errs...)
}

// put leaves an entry that is right where it is. There is no matcher, since a rule may name any tool.
func (in Installation) put(doc *jsonfile.Document, event string, h handler) error {
	keys, found := []string{"hooks", event}, false
	misplaced := in.Agent.lastHookWins && !endsWith(doc.Find(keys...), h)
	in.deleteOwn(doc.Find(keys...), func(command string) bool {
		keep := command == h.Command && !found && !misplaced
		found = found || keep
		return !keep
	})
	switch {
	case found:
		return nil
	case in.Agent.ungrouped:
		return jsonfile.AppendItem(doc, keys, h)
	}
	return jsonfile.AppendItem(doc, keys, group{[]handler{h}})
}

// endsWith reports whether h is the last hook of the last group.
func endsWith(groups *hujson.Value, h handler) bool {
	last := func(v *hujson.Value) *hujson.Value {
		if v != nil {
			if list, ok := v.Value.(*hujson.Array); ok && len(list.Elements) > 0 {
				return &list.Elements[len(list.Elements)-1]
			}
		}
		return &hujson.Value{}
	}
	hook := last(jsonfile.Member(last(groups), "hooks"))
	return jsonfile.Literal(jsonfile.Member(hook, "command")) == h.Command && jsonfile.Literal(jsonfile.Member(hook, "name")) == h.Name
}

// OwnArgs returns the arguments in a line that is just what installing writes for program, or nil.
func OwnArgs(line, program string) []string {
	rest, own := strings.CutPrefix(strings.TrimSuffix(line, restoreMark), text.Quote(program)+" ")
	if args, blocks := strings.CutSuffix(rest, " || exit 2"); own && blocks && strings.TrimSuffix(args, " --no-checkpoints") == "hook claude" {
		return strings.Fields(args)
	}
	return nil
}

// remove reports whether the agent's own sandbox is to be turned back on.
func (in Installation) remove(doc *jsonfile.Document) (restore bool) {
	env, prefix := doc.Find("env"), doc.Find("env", PrefixVariable)
	if isSbx(jsonfile.Literal(prefix), in.Program) && jsonfile.DeleteFunc(env, func(v *hujson.Value) bool { return v == prefix }) {
		jsonfile.DeleteFunc(doc.Find(), func(v *hujson.Value) bool { return v == env })
	}
	removePrompts(doc)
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
		agent, _ := ownHook(command, in.Program)
		return agent == in.Agent.Name && drop(command) || in.deleteOwn(jsonfile.Member(entry, "hooks"), drop)
	})
}

// ownHook returns the agent that a hook's command answers for, and the call of sbx in it, or "" if it is another's.
func ownHook(command, self string) (agent string, call *shell.Command) {
	written := shell.Parse(command).Written()
	if len(written) == 0 || len(written) > 2 || len(written) == 2 && written[1].Name() != "exit" {
		return "", nil
	}
	if args := written[0].Args(); len(args) >= 2 && args[0] == "hook" && isSbx(written[0].Words[0].Value, self) {
		return args[1], written[0]
	}
	return "", nil
}

// isSbx reports whether a program is this one, under whatever name, or an sbx elsewhere.
func isSbx(program, self string) bool {
	return strings.HasPrefix(filepath.Base(program), "sbx") || filepath.IsAbs(program) && fspath.RealPath(program) == fspath.RealPath(self)
}
