package hook

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"sbx/internal/fspath"
	"sbx/internal/permit"
	"sbx/profile"
)

// For Claude Code the hook only judges. The sandbox is put on by sbx as its shell prefix, which
// no other hook can undo. The two are separate processes, and share the conversation's record and passes.

// sessionVariable names the conversation, to hooks and commands alike.
const sessionVariable = "CLAUDE_CODE_SESSION_ID"

var errNoSession = &profile.Error{Err: errors.New("this Claude Code does not set " + sessionVariable), Hint: "update Claude Code"}

// A Shell is the side of a conversation that runs its commands.
type Shell struct {
	// Workspace is the project, wherever the commands have moved to.
	Workspace string
	session   string
	talk      conversation
	// used is the pass that Route has found.
	used pass
}

// OpenShell finds the conversation that a command belongs to. If no hook has named
// its project, that is the directory in which its first command started.
func OpenShell(env profile.Environ) (*Shell, error) {
	places, err := profile.Locate(env, "", "")
	if err != nil {
		return nil, err
	}
	s := &Shell{session: env.Get(sessionVariable)}
	if s.session == "" { // each command would have for its workspace the directory that the last one chose
		return nil, errNoSession
	}
	s.talk = conversationOf(places, Claude, s.session)
	s.Workspace, err = s.talk.firstDir(places.Dir)
	return s, err
}

// Route says how a command is to run, and uses up whatever lets it leave the sandbox.
// If it stays in although it was meant to leave, why is not "".
func (s *Shell) Route(policy *profile.Policy, command string) (route Route, why string, err error) {
	used, altered := s.talk.redeem(command)
	if s.used, route = used, used.Route; altered {
		return Sandboxed, "another hook rewrote the command after sbx had judged it", nil
	}
	if route == Sandboxed {
		if route, err = s.routeTyped(policy, command); err != nil {
			return Sandboxed, "", err
		}
	}
	if route == Unsandboxed {
		if err := checkShellFiles(policy); err != nil {
			return Sandboxed, err.Error(), nil
		}
	}
	return route, "", nil
}

// Allow carries out the `sbx allow` for which Route has returned Allowing.
func (s *Shell) Allow(env profile.Environ, out io.Writer) error {
	s.used.Request.Env = env
	return s.used.Request.Redeem(s.used.Digest, out)
}

func (s *Shell) routeTyped(policy *profile.Policy, command string) (route Route, err error) {
	text, at := lastTyped(policy.Places, s.session)
	if at == 0 || text != strings.TrimSpace(command) {
		return Sandboxed, nil
	}
	spent := true
	err = s.talk.update(func(r *record) {
		// The history leaves out a repeat, so an entry holds until the hook sees
		// the model act. Where no hook runs it can hold only once.
		if spent = r.SpentTyped >= at; !r.Hooked {
			r.SpentTyped = at
		}
	})
	if spent {
		return Sandboxed, err
	}
	return Unsandboxed, err
}

// checkShellFiles fails if a command could have written what a line outside the sandbox runs, or is let out by.
func checkShellFiles(policy *profile.Policy) error {
	for _, name := range []string{"shell-snapshots", "session-env", historyName} {
		if path := filepath.Join(policy.Places.ClaudeConfig, name); replaceable(policy, path) {
			return fmt.Errorf("a sandboxed command could have written %s", path)
		}
	}
	return nil
}

func replaceable(policy *profile.Policy, path string) bool {
	return !policy.Files.Disabled && policy.CheckWrite(path).Allowed()
}

// isShell reports whether the agent gives its commands to this binary.
func (h *Hook) isShell() bool {
	prefix := h.Env.Get(PrefixVariable)
	return h.Agent.takesPrefix && filepath.IsAbs(prefix) && fspath.RealPath(prefix) == h.Self && h.Env.Get(sessionVariable) != ""
}

// brief tells the shell which project it works for, and takes away what the model's call could pass itself off with.
func (h *Hook) brief(e *Event, policy *profile.Policy, talk conversation) error {
	var typedAt int64
	if e.isCommand() {
		if err := talk.revokeAnswered(e); err != nil {
			return err
		}
	}
	if e.isCommand() || e.Tool == "Skill" { // a skill's text can hold commands
		_, typedAt = lastTyped(policy.Places, h.Env.Get(sessionVariable))
	}
	return errors.Join(talk.revokeQuoted(e), talk.update(func(r *record) {
		r.Workspace, r.Hooked, r.SpentTyped = policy.Places.Workspace, true, max(r.SpentTyped, typedAt)
	}))
}

// checkPrefix fails if settings make sbx the shell prefix, as installing does, although it is not.
func (h *Hook) checkPrefix(files []settingsFile) error {
	for _, f := range files {
		if !isSbx(f.prefix(), h.Self) {
			continue
		}
		switch got := h.Env.Get(PrefixVariable); {
		case got != f.prefix():
			return &profile.Error{
				Err:  fmt.Errorf("the command would not be sandboxed: %s sets %s to sbx, but Claude Code has %q", f.path, PrefixVariable, got),
				Hint: "remove it from " + cmp.Or(prefixOverride(files, h.Self), "any settings that override it") + ", and restart Claude Code",
			}
		case fspath.RealPath(got) != h.Self:
			return &profile.Error{Err: fmt.Errorf("%s is %s, which is not the sbx that runs this hook", PrefixVariable, got), Hint: "run `sbx hook install claude` for each scope that has it"}
		}
		return errNoSession
	}
	return nil
}

// prefixOverride returns the file whose prefix wins, if that is not sbx.
func prefixOverride(files []settingsFile, self string) (path string) {
	for _, f := range files {
		if f.Env.Prefix != nil {
			path = f.path
			if isSbx(f.prefix(), self) {
				path = ""
			}
		}
	}
	return path
}

// linger lets other hooks finish first, as the last rewrite is the one that counts.
// Nothing rests on it: if another's wins, no pass fits and the command stays in the sandbox.
const linger = 500 * time.Millisecond

// handOver leaves the shell a pass for a command that may leave the sandbox. It returns the text that the shell must get.
func (h *Hook) handOver(route Route, command string, asked bool, policy *profile.Policy, talk conversation) (string, error) {
	if route == Unsandboxed {
		if err := checkShellFiles(policy); err != nil {
			return "", fmt.Errorf("nothing can run outside the sandbox: %w", err)
		}
	}
	h.outwaitRivals(policy)
	return talk.issue(pass{Route: route, Command: command}, asked)
}

func (h *Hook) outwaitRivals(policy *profile.Policy) {
	if files, _ := h.Agent.settings(policy, h.Env); len(h.rivals(files, "Bash")) > 0 { // a broken file hides no more than a rival
		time.Sleep(linger)
	}
}

// routeOf returns the route that a call asks for.
func routeOf(c permit.Call, d permit.Decision) Route {
	switch {
	case c.Unsandboxed():
		return Unsandboxed
	case d.Excluded:
		return Excluded
	}
	return Sandboxed
}
