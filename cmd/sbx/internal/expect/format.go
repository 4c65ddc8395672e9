package expect

import (
	"fmt"
	"html"
	"strings"

	"sbx/internal/text"
)

const simulationNote = "a simulation: judged against the Seatbelt profile's text, not run on macOS"

func count(results []Result, status Status) (n int) {
	for _, r := range results {
		if r.Status == status {
			n++
		}
	}
	return n
}

// explanation returns the lines that say why a line went as it did.
func (r Result) explanation() []string {
	lines := []string{r.Detail}
	if r.Rule != nil {
		lines = append(lines, fmt.Sprintf("rule: %v (%s)", r.Rule, r.Rule.Scope))
	}
	if r.Hint != "" {
		lines = append(lines, "hint: "+r.Hint)
	}
	for line := range strings.Lines(r.Output) {
		lines = append(lines, "| "+strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    "))
	}
	for i, line := range lines {
		lines[i] = text.Escape(line)
	}
	return lines
}

// Text returns the report as a list for people.
func (r Report) Text() string {
	var b strings.Builder
	for _, result := range r.Results {
		line := text.Escape(fmt.Sprintf("%s:%d: %v", result.File, result.Line, result.Expectation))
		switch {
		case result.Status == Failed:
			fmt.Fprintf(&b, "FAIL %s\n     %s\n", line, strings.Join(result.explanation(), "\n     "))
		case result.Status == Skipped:
			fmt.Fprintf(&b, "skip %s (%s)\n", line, result.Detail)
		case result.Untried:
			fmt.Fprintf(&b, "ok   %s (%s)\n", line, result.Detail)
		default:
			fmt.Fprintf(&b, "ok   %s\n", line)
		}
	}
	fmt.Fprintf(&b, "%d passed, %d failed", count(r.Results, Passed), count(r.Results, Failed))
	if skipped := count(r.Results, Skipped); skipped > 0 {
		fmt.Fprintf(&b, ", %d skipped", skipped)
	}
	fmt.Fprintf(&b, " on %s", r.Platform)
	if r.Simulated {
		b.WriteString(" (" + simulationNote + ")")
	}
	return b.String() + "\n"
}

// JUnit returns the report in the XML that CI systems show. It does without
// encoding/xml, whose tables every command would pay for at start-up.
func (r Report) JUnit() string {
	escape := func(s string) string { return html.EscapeString(text.Escape(s)) }
	name := "sbx test on " + string(r.Platform)
	if r.Simulated {
		name += " (" + simulationNote + ")"
	}
	var b strings.Builder
	fmt.Fprintf(&b, `<?xml version="1.0" encoding="UTF-8"?>`+"\n<testsuites>\n"+`  <testsuite name="%s" tests="%d" failures="%d" skipped="%d">`+"\n",
		escape(name), len(r.Results), count(r.Results, Failed), count(r.Results, Skipped))
	for _, result := range r.Results {
		fmt.Fprintf(&b, `    <testcase name="line %d: %s" classname="%s.%s" file="%[4]s" line="%[1]d">`,
			result.Line, escape(result.String()), r.Platform, escape(result.File))
		switch result.Status {
		case Failed:
			fmt.Fprintf(&b, `<failure message="%s">%s</failure>`, escape(result.Detail), html.EscapeString(strings.Join(result.explanation(), "\n")))
		case Skipped:
			fmt.Fprintf(&b, `<skipped message="%s"/>`, escape(result.Detail))
		}
		b.WriteString("</testcase>\n")
	}
	return b.String() + "  </testsuite>\n</testsuites>\n"
}
