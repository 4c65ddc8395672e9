package allow

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"sbx/internal/environ"
	"sbx/internal/fspath"
	"sbx/internal/keep"
	"sbx/internal/launch"
	"sbx/internal/text"
	"sbx/profile"
)

func proposeGrant(r *Request) (Proposal, error) {
	places, err := r.Places()
	if err != nil {
		return Proposal{}, err
	} else if r.Revoke {
		return proposeRevoke(r, places)
	}
	g, err := places.ParseGrant(profile.GrantKind(r.Kind), r.Target)
	if err != nil {
		return Proposal{}, err
	} else if g.Kind == profile.GrantEnv && environ.IsOwn(g.Target) {
		return Proposal{}, fmt.Errorf("%v cannot be allowed: the sandbox needs a value of its own there", g)
	}
	r.Target = g.Target
	policy, err := r.policy()
	if err != nil {
		return Proposal{}, err
	}
	o, err := policy.Open(g)
	if err != nil {
		return Proposal{}, err
	} else if o.Now.Allowed() {
		return says(fmt.Sprintf("Nothing to allow: %v is open already (%v).", g, o.Now.Rule)), nil
	}
	lasts := "until you take it back"
	if r.For > 0 {
		lasts = "for " + spellSpan(r.For)
	}
	p := Proposal{Summary: []string{"Let sandboxed commands " + deed(o) + "."}}
	if o.Caution != "" {
		p.Summary = append(p.Summary, o.Caution)
	}
	if o.Now.Rule.Key == profile.AskEntry {
		p.Summary = append(p.Summary, fmt.Sprintf("It needs a yes because of %v.", o.Now.Rule))
	}
	p.Summary = append(p.Summary, fmt.Sprintf("This holds %s, in the workspace %s.", lasts, places.Workspace))
	p.Do = func(out io.Writer) error {
		var until time.Time
		if r.For > 0 {
			until = time.Now().Add(r.For)
		}
		if err := places.Save(o, until); err != nil {
			return fmt.Errorf("saving it: %w", err)
		}
		return putInForce(out, places, fmt.Sprintf("Allowed %v, %s. To undo it: sbx allow %[1]v --revoke", g, lasts))
	}
	return p, nil
}

// deed says what a grant lets commands do.
func deed(o profile.Opening) string {
	g := o.Grant
	whole := text.Quote(g.Target) // so that a name cannot pass for part of the sentence
	if info, err := os.Lstat(g.Target); err != nil || info.IsDir() {
		whole += " and all beneath it"
	}
	switch g.Kind {
	case profile.GrantHost:
		if !g.NamesPort() {
			return "connect to " + g.Target + ", on any port"
		}
		return "connect to " + g.Target
	case profile.GrantWrite:
		if o.AlsoReads {
			return "read, change and delete " + whole
		}
		return "change and delete " + whole
	case profile.GrantRead:
		return "read " + whole
	case profile.GrantSocket:
		return "use the Unix socket " + text.Quote(g.Target)
	case profile.GrantEnv:
		return "see the environment variable " + g.Target
	}
	return "serve port " + g.Target + " on this machine's 127.0.0.1, to your browser and every other program here"
}

func proposeRevoke(r *Request, places profile.Places) (Proposal, error) {
	saved, err := places.Saved()
	if err != nil {
		return Proposal{}, err
	}
	// The entry is looked for as typed too, since it may be a pattern, or its path may have become a link.
	kind := profile.GrantKind(r.Kind)
	parsed, _ := places.ParseGrant(kind, r.Target)
	typed := profile.Grant{Kind: kind, Target: fspath.Absolute(places.Dir, fspath.ExpandHome(r.Target, places.Home))}
	for _, g := range []profile.Grant{typed, parsed, {Kind: kind, Target: r.Target}} {
		for _, s := range saved {
			if s.Same(g) {
				r.Target = s.Target
				return Proposal{
					Summary:  []string{fmt.Sprintf("Take back %v, in the workspace %s.", s.Grant, places.Workspace), "Processes that may still hold what it opened are ended."},
					Tightens: true, Do: func(out io.Writer) error { return revoke(out, r, places, s.Grant) },
				}, nil
			}
		}
	}
	return Proposal{}, &profile.Error{Err: fmt.Errorf("%s %.200q has not been allowed in %s", r.Kind, r.Target, places.Workspace), Hint: "`sbx allow --list` shows what has"}
}

func revoke(out io.Writer, r *Request, places profile.Places, g profile.Grant) error {
	if err := places.Revoke(g); err != nil {
		return fmt.Errorf("taking it back: %w", err)
	}
	lines := []string{fmt.Sprintf("Took back %v.", g)}
	if policy, err := r.policy(); err == nil && policy.CheckGrant(g).Allowed() { // broken settings open nothing
		lines = append(lines, fmt.Sprintf("It is still open (%v).", policy.CheckGrant(g).Rule))
	}
	return putInForce(out, places, lines...)
}

// putInForce has the kept sandboxes take on the settings, and then says what has been done.
func putInForce(out io.Writer, places profile.Places, lines ...string) error {
	ended, err := keep.Refresh(places)
	if len(ended) > 0 {
		lines = append(lines, "That has ended "+launch.Describe(ended)+", which ran under the old settings.")
	}
	if printErr := says(lines...).Do(out); err == nil {
		return printErr
	}
	return &profile.Error{Err: fmt.Errorf("a kept sandbox may still have the old settings: %w", err), Hint: "`sbx ps` lists them, and `sbx stop` ends one"}
}

func proposeList(r *Request) (Proposal, error) {
	places, err := r.Places()
	if err != nil {
		return Proposal{}, err
	}
	saved, err := places.Saved()
	if err != nil {
		return Proposal{}, err
	} else if len(saved) == 0 {
		return says("Nothing has been allowed in " + places.Workspace + "."), nil
	}
	lines := []string{"Allowed in " + places.Workspace + ":"}
	for _, s := range saved {
		line := fmt.Sprintf("  %-7s %s", s.Kind, strings.TrimPrefix(s.String(), string(s.Kind)+" "))
		if !s.Until.IsZero() {
			line += "  (until " + s.Until.Local().Format(time.DateTime) + ")"
		}
		lines = append(lines, line)
	}
	return says(lines...), nil
}
