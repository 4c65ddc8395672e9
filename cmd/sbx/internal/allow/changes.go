package allow

import (
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"sbx/internal/held"
	"sbx/profile"
)

func pathsOf(changes []held.Change) (paths []string) {
	for _, c := range changes {
		paths = append(paths, c.Path)
	}
	return paths
}

func pendingChanges(r *Request) ([]Choice, error) {
	policy, err := r.policy()
	if err != nil {
		return nil, err
	}
	changes, _, err := held.Waiting(policy)
	switch {
	case err != nil: // which must not keep the refusals from being listed
		return []Choice{r.choice("changes", "", "some cannot be read")}, nil
	case len(changes) == 0:
		return nil, nil
	}
	return []Choice{r.choice("changes", "", "held: "+held.List(policy.Places, pathsOf(changes), 3))}, nil
}

func proposeChanges(r *Request) (p Proposal, _ error) {
	policy, err := r.policy()
	if err != nil {
		return p, err
	}
	changes, notices, err := held.Waiting(policy)
	var lines []string
	for _, n := range notices {
		lines = append(lines, n.Text)
	}
	switch {
	case err != nil && !r.Discard:
		return p, &profile.Error{Err: err, Hint: "`sbx allow changes --discard` drops all that is held"}
	case err == nil && len(changes) == 0:
		return says(append(lines, "No changes are held.")...), nil
	}
	names := held.List(policy.Places, pathsOf(changes), 10)
	for _, c := range changes {
		p.Basis += fmt.Sprintf("%q %s %s\n", c.Path, c.Old.Version(), c.New.Version())
	}
	if r.Discard {
		p.Summary, p.Tightens = append(lines, "Drop the held changes, so that sandboxed commands see your own files again: "+names), true
		p.Do = func(out io.Writer) error { return report(out, held.Discard(policy), "Dropped the held changes.") }
		return p, nil
	}
	p.Summary = append(lines, "Make these changes, which sandboxed commands have written, to your own files: "+names,
		"Git, editors and agents run or obey those files outside the sandbox.")
	for _, c := range changes {
		for _, path := range held.NewlyRun(policy, c) {
			p.Summary = append(p.Summary, "Git will then also run or read "+held.Shown(policy.Places, path)+", which commands could write. Read that too.")
		}
		p.Detail = append(p.Detail, describe(held.Shown(policy.Places, c.Path), c)...)
	}
	p.Do = func(out io.Writer) error {
		return report(out, held.Approve(policy, changes), "Applied the changes to "+names+".")
	}
	return p, nil
}

func report(out io.Writer, err error, done string) error {
	if err != nil {
		return err
	}
	return says(done).Do(out)
}

var kindNames = map[held.Kind]string{held.Absent: "none", held.Plain: "a file", held.Program: "an executable file", held.Link: "a link"}

// describe returns a change as a unified diff.
func describe(name string, c held.Change) []string {
	lines := []string{"", "--- " + name + " (" + kindNames[c.Old.Kind] + ")", "+++ " + name + " (" + kindNames[c.New.Kind] + ")"}
	// A shell runs a script that has NULs in it, so even what is not text is shown. Only padding is shortened.
	nuls := regexp.MustCompile("\x00{2,}")
	short := func(data []byte) []byte { return nuls.ReplaceAll(data, []byte("\x00...")) }
	_, hunks, _ := strings.Cut(string(diff.Diff("a", short(c.Old.Data), "b", short(c.New.Data))), "+++ b\n")
	for line := range strings.Lines(hunks) {
		lines = append(lines, strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    "))
	}
	return lines
}
