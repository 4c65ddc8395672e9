package permit

import (
	"cmp"
	"fmt"
	"io/fs"
	"strings"

	"sbx/internal/permrule"
	"sbx/internal/review"
	"sbx/internal/rules"
	"sbx/profile"
)

// A Judge decides calls under one policy and mode.
type Judge struct {
	Policy *profile.Policy
	Mode   Mode
	// Env is the environment for a reviewer program.
	Env profile.Environ
	// Tally holds the reviewer's refusals so far.
	Tally review.Tally
	// AgentFiles are where the agent keeps its own plans and notes. The sandbox's rules do not bind its tools there.
	AgentFiles []rules.Pattern
	// NarrowsGrep says that the caller will keep a Grep from what [Decision.Without] lists. If not, such a search is refused.
	NarrowsGrep bool
	// Skips, if set, reports whether the Grep by itself passes over a path and all beneath it.
	Skips func(path string) bool
	// Vet, if set, is told each absolute path before it is judged, so that it can keep commands from redirecting it. An error refuses the call.
	Vet func(path string, edits bool) error

	// lstat, if set, stands in for os.Lstat, so that tests can have another system's spellings.
	lstat func(string) (fs.FileInfo, error)
}

// A Decision is a verdict on a call.
type Decision struct {
	profile.Decision
	// Part is the command or path that the verdict is about, if it is not the whole call.
	Part string `json:"part,omitempty"`
	// Without lists the hidden paths that a search must leave out, each as a glob of ripgrep's.
	Without []string `json:"without,omitempty"`
	// Hidden lists those paths as the disk spells them or, in a refusal, the one that a search would reach.
	Hidden []string `json:"-"`
	// Unsettled says that nothing speaks for or against the call, so the verdict is only the mode's.
	Unsettled bool `json:"-"`
	// Excluded says that excludedCommands covers the call's command.
	Excluded bool `json:"-"`
	// Personal says that the question stands in for the sandbox's own refusal, so that only a person may answer it.
	Personal bool `json:"-"`
	// Lasting is the hint for such a question where it cannot be put.
	Lasting string `json:"-"`
	// Droppable says that Claude Code would settle such a question by its mode, but for one of the [permrule.Prompts].
	Droppable bool `json:"-"`
	// Reviewed says that the reviewer gave the verdict.
	Reviewed bool `json:"-"`
}

// Unasked is the refusal that stands for a question which cannot be put.
func (d Decision) Unasked(why string) Decision {
	d.Verdict, d.Hint = profile.Deny, "it needs a person's yes, and "+why
	if d.Lasting != "" {
		d.Hint += "; " + d.Lasting
	}
	return d
}

// Why reads like `git push: permissions.deny "Bash(git push *)" in settings.json:3`.
func (d Decision) Why() string {
	if d.Part == "" {
		return d.Rule.String()
	}
	return fmt.Sprintf("%.200s: %v", d.Part, d.Rule)
}

func byRule(verdict profile.Verdict, rule *profile.Rule, part string) Decision {
	return Decision{Decision: profile.Decision{Verdict: verdict, Rule: *rule}, Part: part}
}

func builtin(verdict profile.Verdict, why, part string) Decision {
	return byRule(verdict, new(rules.Builtin(why, "")), part)
}

func unsettled(why, part string) Decision {
	d := builtin(profile.Ask, why, part)
	d.Unsettled = true
	return d
}

const noRule = "no rule allows it"

// Decide judges one call.
func (j *Judge) Decide(c Call) Decision {
	var d Decision
	switch c.Kind() {
	case Bash:
		d = j.decideLine(c)
	case Read, Edit:
		d = j.decideFile(c)
	case WebFetch:
		d = j.decideFetch(c)
	default:
		d = j.decideOther(c)
	}
	if d.Verdict != profile.Ask {
		return d
	}
	if by := j.Policy.Network.NoPrompts; by != nil {
		d = d.Unasked("nobody is asked because of " + by.String())
		d.Unsettled = false
	} else if j.Mode == DontAsk {
		d = d.Unasked("the dontAsk mode asks nobody")
	}
	return d
}

func (j *Judge) rules(list permrule.List) []profile.PermissionRule {
	switch list {
	case permrule.Deny:
		return j.Policy.Permissions.Deny
	case permrule.Ask:
		return j.Policy.Permissions.Ask
	}
	return j.Policy.Permissions.Allow
}

// whole returns the rule of a list that covers the call whatever its subject.
func (j *Judge) whole(list permrule.List, c Call) *profile.Rule {
	return find(j.rules(list), func(r profile.PermissionRule) bool {
		return !c.implied && coversWhole(r, c, list) && (list != permrule.Allow || !j.suspended(r))
	})
}

// fallBack is what the mode makes of a call, other than a command, that nothing has settled.
func (j *Judge) fallBack(c Call, d Decision) Decision {
	switch {
	case j.Mode == Bypass:
		return builtin(profile.Allow, "the bypassPermissions mode", "")
	case j.Mode == Auto && j.Policy.Permissions.Reviewer != nil && j.Tally.Spent() == "":
		return j.consult(c)
	}
	return d
}

// decideOther judges the tools that sbx does not know, such as those of MCP servers.
func (j *Judge) decideOther(c Call) Decision {
	objection, objects := j.objectToNamed(c)
	for _, list := range []permrule.List{permrule.Deny, permrule.Ask, permrule.Allow} {
		r := cmp.Or(j.whole(list, c), find(j.rules(list), func(r profile.PermissionRule) bool {
			return r.Tool == c.Tool && r.Content != "" && c.Subject != "" && j.namesSubject(r, c, list) && (list != permrule.Allow || !j.suspended(r))
		}))
		if r != nil {
			return byRule(profile.Verdict(list), r, "")
		} else if objects && objection.Verdict == profile.Verdict(list) {
			return objection
		}
	}
	if !strings.HasPrefix(c.Tool, "mcp__") && j.Mode == Auto {
		return unsettled(noRule, "") // a to-do list is no business of a reviewer's
	}
	return j.fallBack(c, unsettled(noRule, ""))
}

func (j *Judge) namesSubject(r profile.PermissionRule, c Call, list permrule.List) bool {
	if c.Tool != "Cd" {
		return parseCommandPattern(r.Content).matches(c.Subject)
	}
	// Unlike a Read rule it covers nothing below what it matches, and "dir/**" includes dir.
	p, path := newPathPattern(r, list), j.target(j.Policy.Places.Dir, c.Subject).real()
	return p.matches(path) || strings.HasSuffix(p.Path.Glob, "**") && p.matches(path+"/x")
}

// A Mode says what happens to the calls that no rule settles.
type Mode string

// The modes.
const (
	Default     Mode = "default"
	AcceptEdits Mode = "acceptEdits"
	Plan        Mode = "plan"
	Auto        Mode = "auto"
	DontAsk     Mode = "dontAsk"
	Bypass      Mode = "bypassPermissions"
)

// Modes lists the modes, for messages.
const Modes = "default, acceptEdits, plan, auto, dontAsk, bypassPermissions"

// ParseMode reads a mode's name.
func ParseMode(name string) (Mode, error) {
	switch m := Mode(name); m {
	case "manual":
		return Default, nil
	case Default, AcceptEdits, Plan, Auto, DontAsk, Bypass:
		return m, nil
	}
	return "", fmt.Errorf("unknown permission mode %.80q: the modes are %s", name, Modes)
}

// ForbiddenBy returns the rule that forbids the mode, or nil.
func (m Mode) ForbiddenBy(p *profile.Permissions) *profile.Rule {
	switch m {
	case Bypass:
		return p.NoBypassMode
	case Auto:
		return p.NoAutoMode
	}
	return nil
}

// ChooseMode returns the mode that was asked for, or else that of the settings.
func ChooseMode(policy *profile.Policy, asked Mode) (Mode, error) {
	if by := asked.ForbiddenBy(&policy.Permissions); by != nil {
		return "", fmt.Errorf("the %s mode is forbidden by %v", asked, by)
	} else if asked != "" {
		return asked, nil
	}
	if m := Mode(policy.Permissions.DefaultMode); m != "" && m.ForbiddenBy(&policy.Permissions) == nil {
		return m, nil
	}
	return Default, nil
}
