package hook

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/permit"
	"sbx/internal/rules"
	"sbx/internal/shell"
	"sbx/internal/sweep"
	"sbx/profile"
)

// Package sweep keeps a command from leading an agent's instructions to a hidden file. This is the rest: the agent's
// own edits, and the instructions that are not searched for.

// disclosing says how a call would have the agent load a file that commands cannot read, or returns "".
func (h *Hook) disclosing(e *Event, calls []permit.Call, policy *profile.Policy) string {
	var paths, edited []string
	for _, call := range calls {
		switch call.Kind() {
		case permit.Edit:
			edited = append(edited, absolute(policy.Places.Dir, call.Subject, policy))
		case permit.Read:
			paths = append(paths, absolute(policy.Places.Dir, call.Subject, policy))
		case permit.Bash:
			paths = append(paths, shownBy(call.Subject, policy)...)
		}
	}
	return cmp.Or(planted(sweep.Loader{Policy: policy}, amongPackages(append(paths, edited...))), h.disclosingSkill(e, policy), disclosingEdit(e, edited, policy))
}

func absolute(dir, path string, policy *profile.Policy) string {
	return fspath.Absolute(dir, fspath.ExpandHome(path, policy.Places.Home))
}

// shownBy returns the paths that a line's commands may name. Claude Code takes `cat FILE` for a read of the file.
func shownBy(line string, policy *profile.Policy) (paths []string) {
	dir := policy.Places.Dir
	for _, c := range shell.Parse(line).Commands {
		if args := c.Args(); c.Name() == "cd" && len(args) > 0 {
			dir = absolute(dir, args[len(args)-1], policy)
		} else if !shell.OneOf(c.Name(), "rm mv unlink") { // which are the way out
			for _, arg := range args {
				paths = append(paths, absolute(dir, arg, policy))
			}
		}
	}
	return paths
}

// disclosingSkill is for a call or a prompt. A skill's text is protected, but a command can put a link in place of a file that it mentions.
func (h *Hook) disclosingSkill(e *Event, policy *profile.Policy) string {
	if h.Agent.skills == nil || e.known.as != "Skill" && !strings.HasPrefix(e.Prompt, "/") {
		return ""
	}
	return planted(sweep.Loader{Policy: policy, Base: e.Dir}, h.Agent.skills(policy.Places))
}

// planted describes a way from the files to a hidden one that a command could have made, or returns "".
func planted(loader sweep.Loader, files []string) string {
	for _, d := range loader.Load(files...).Disclosures {
		if step := d.LastWritable(loader.Policy.Files.Rules); step != "" {
			return wouldLoad(d) + "; change " + step + " first"
		}
	}
	return ""
}

func wouldLoad(d sweep.Disclosure) string {
	return "with its instructions in " + d.From + " the agent would load " + d.Target + ", which commands cannot read"
}

// amongPackages returns the instructions that an agent loads along with files in dependency folders, which are too large to search.
func amongPackages(paths []string) (files []string) {
	for _, path := range paths {
		for _, dir := range slices.Compact([]string{path, fspath.RealPath(path)}) {
			for ; slices.ContainsFunc(strings.Split(dir, "/"), rules.IsDependencyFolder); dir = fspath.Parent(dir) {
				files = append(files, sweep.InstructionsIn(dir)...)
			}
		}
	}
	return files
}

// disclosingEdit compares what the agent would load after an edit of the files with what it would now.
func disclosingEdit(e *Event, paths []string, policy *profile.Policy) string {
	if paths == nil {
		return ""
	}
	var edit foreseenEdit
	for _, path := range paths { // a patch can give one the text of another
		if policy.CheckRead(path).Allowed() {
			edit.text += strings.ReplaceAll(sweep.ReadText(path), "\r\n", "\n") + "\n"
		}
	}
	var input any
	_ = json.Unmarshal(encode(e.Input), &input) // it has been parsed
	edit.take(input)
	text := edit.text + strings.Join(edit.besides, "\n")
	if e.known.patches {
		text = strings.ReplaceAll(text, "\n+", "\n")
	}
	if !strings.Contains(text, "@") {
		return ""
	}
	files, loader := sweep.SearchInstructions(policy), sweep.Loader{Policy: policy, Edited: map[string]string{}}
	for _, path := range paths {
		real := fspath.RealPath(path)
		loader.Edited[real] = text
		if rules.IsInstruction(path) || rules.IsInstruction(real) {
			files = append(files, path)
		}
	}
	before, after := sweep.Loader{Policy: policy}.Load(files...), loader.Load(files...)
	for _, d := range after.Disclosures {
		if !slices.ContainsFunc(before.Disclosures, d.Same) {
			return wouldLoad(d) + `; leave out the "@"`
		}
	}
	for path := range loader.Edited {
		if edit.inexact && after.Paths[path] {
			return "the agent loads " + path + " as instructions, so give the text to replace exactly as it stands there"
		}
	}
	return ""
}

// A foreseenEdit is all that a call may leave in a file, whichever agent's tool it is of.
type foreseenEdit struct {
	// text is the file's, with the replacements made, and besides are the other texts that it may come to have.
	text    string
	besides []string
	// inexact says that some text to replace is not there, and an agent may take another that is like it.
	inexact bool
}

// take goes through a call's input. A replacement is a pair such as "old_string" and "new_string", or "before" and "after".
func (f *foreseenEdit) take(value any) {
	switch v := value.(type) {
	case string:
		f.besides = append(f.besides, v)
		if json.Unmarshal([]byte(v), &value) == nil { // some agents repair a list that a model has sent as text
			f.take(value)
		}
	case []any:
		for _, item := range v {
			f.take(item)
		}
	case map[string]any:
		for key, member := range v {
			partner := strings.NewReplacer("old", "new", "before", "after").Replace(key)
			old, _ := member.(string)
			if with, _ := v[partner].(string); partner != key && old != "" {
				old = strings.ReplaceAll(old, "\r\n", "\n")
				f.inexact = f.inexact || !strings.Contains(f.text, old)
				// Claude Code takes the end of the line along with a text that it deletes.
				f.besides = append(f.besides, strings.ReplaceAll(f.text, old+"\n", with))
				f.text = strings.ReplaceAll(f.text, old, with)
			} else {
				f.take(member)
			}
		}
	}
}
