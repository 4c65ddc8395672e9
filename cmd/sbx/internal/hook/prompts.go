package hook

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"sbx/internal/fspath"
	"sbx/internal/jsonfile"
	"sbx/internal/permit"
	"sbx/internal/permrule"
	"sbx/internal/shell"
	"sbx/internal/text"
	"sbx/profile"
)

// The ask rules that keep Claude Code from dropping the hook's question: see [permrule.Prompts].

func addPrompts(doc *jsonfile.Document) error {
	for _, rule := range permrule.Prompts() {
		if err := doc.Append([]string{"permissions", "ask"}, hujson.String(rule)); err != nil {
			return err
		}
	}
	return nil
}

func removePrompts(doc *jsonfile.Document) {
	permissions, ask := doc.Find("permissions"), doc.Find("permissions", "ask")
	if jsonfile.DeleteFunc(ask, func(v *hujson.Value) bool { return permrule.IsPrompt(jsonfile.Literal(v)) }) &&
		jsonfile.DeleteFunc(permissions, func(v *hujson.Value) bool { return v == ask }) {
		jsonfile.DeleteFunc(doc.Find(), func(v *hujson.Value) bool { return v == permissions })
	}
}

// keepPersonal turns a question that only a person may answer into a refusal, where the agent might let something else answer it.
// If the agent would not for another path to the same file, the question stands and that is returned: see [Hook.throughLink].
func (h *Hook) keepPersonal(d permit.Decision, c permit.Call, e *Event, agentsMode bool, policy *profile.Policy) (_ permit.Decision, link string) {
	if !d.Personal || d.Verdict != profile.Ask || !h.Agent.asks {
		return d, ""
	}
	// A mode that sbx does not know may be like those in which the question is dropped.
	dropped := c.Kind() != permit.Read && e.Mode != "" && !agentsMode
	if !dropped && d.Droppable && !h.isPrompted(policy, d.Part, fspath.Absolute(policy.Places.Dir, c.Subject)) {
		link = h.askingLink(d.Part, policy)
		dropped = link == ""
	}
	if dropped {
		d.Verdict, d.Hint = profile.Deny, d.Lasting
	} else if why := h.standIn(e, policy); why != "" {
		return d.Unasked(why), ""
	}
	return d, link
}

func askingDir(places profile.Places) string { return filepath.Join(places.State, permrule.AskingDir) }

// askingLink returns a path to the file at real by way of [permrule.AskingDir], or "" if an edit there is not sure to be asked about.
// A rule for the file's own name would have the agent ask about every ".npmrc", and all that is in ".git".
func (h *Hook) askingLink(real string, policy *profile.Policy) string {
	dir, links := fspath.Parent(real), askingDir(policy.Places)
	for !fspath.Exists(dir) {
		dir = fspath.Parent(dir)
	}
	link := filepath.Join(links, digest(dir))
	path := filepath.Join(link, strings.TrimPrefix(real, dir))
	if !h.isPrompted(policy, path) || os.MkdirAll(links, 0o700) != nil {
		return ""
	}
	prune(links, recordLife)
	if _ = os.Symlink(dir, link); fspath.RealPath(path) != real { // an earlier question may have made it
		return ""
	}
	return path
}

// unlink puts the file's own path in a call that names it by such a link, so that the rules for that apply. It returns the path that was given, or "".
func (e *Event) unlink(places profile.Places) string {
	field := permit.MainField(e.known.as)
	given := e.Input.Text(field)
	rest, ok := strings.CutPrefix(given, askingDir(places)+"/")
	if !ok || given != filepath.Clean(given) || !shell.OneOf(e.known.as, "Read Edit Write") {
		return ""
	}
	name, rest, _ := strings.Cut(rest, "/")
	dir, err := os.Readlink(filepath.Join(askingDir(places), name))
	if err != nil {
		return ""
	}
	e.Input = e.Input.With(field, filepath.Join(dir, rest))
	return given
}

// throughLink has an edit made by the path from askingLink. If there is a file, the agent wants it to have been read by that path too.
func (h *Hook) throughLink(o outcome, link string, e *Event, policy *profile.Policy) outcome {
	if fspath.Exists(link) || !h.Agent.takesPath || !h.keepsRewrite(e, policy) {
		return outcome{verdict: profile.Deny, reason: text.Escape("sbx: this edit is not forbidden, but in this mode the user can be asked about it only under another path. " +
			"Read the file as " + link + ", if it exists, and make the same edit there. It is the same file.")}
	}
	o.input = e.withPaths(func(string) string { return link })
	return o
}

// isPrompted reports whether one of those rules is sure to be in force for an edit by each of the paths.
// Claude Code may have been told to leave out some settings files, so each that could have brought the hook must have the rule.
func (h *Hook) isPrompted(policy *profile.Policy, paths ...string) (prompted bool) {
	files, err := h.Agent.settings(policy, h.Env)
	if err != nil {
		return false
	}
	for _, f := range files {
		var permissions struct{ Ask []string }
		_ = json.Unmarshal(f.Permissions, &permissions) // then it has no rule
		hasHook := slices.ContainsFunc(f.on(h.Agent.toolEvent), func(e entry) bool { agent, _ := ownHook(e.Command, h.Self); return agent == h.Agent.Name })
		hasRule := !slices.ContainsFunc(paths, func(path string) bool { return !permrule.HasPrompt(permissions.Ask, path) })
		if string(f.AllowManagedPermissionRulesOnly) == "true" || hasHook && !hasRule {
			return false
		}
		prompted = prompted || hasHook
	}
	return prompted
}
