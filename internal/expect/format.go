package expect

import (
	"encoding/xml"
	"fmt"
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

type junitNote struct {
	Message string `xml:"message,attr"`
	Body    string `xml:",chardata"`
}

type junitCase struct {
	Name    string     `xml:"name,attr"`
	Class   string     `xml:"classname,attr"`
	File    string     `xml:"file,attr"`
	Line    int        `xml:"line,attr"`
	Failure *junitNote `xml:"failure"`
	Skipped *junitNote `xml:"skipped"`
}

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
}

// JUnit returns the report in the XML that CI systems show.
func (r Report) JUnit() (string, error) {
	suite := junitSuite{Name: "sbx test on " + string(r.Platform), Tests: len(r.Results), Failures: count(r.Results, Failed), Skipped: count(r.Results, Skipped)}
	if r.Simulated {
		suite.Name += " (" + simulationNote + ")"
	}
	for _, result := range r.Results {
		c := junitCase{
			Name:  text.Escape(fmt.Sprintf("line %d: %v", result.Line, result.Expectation)),
			Class: string(r.Platform) + "." + result.File, File: result.File, Line: result.Line,
		}
		lines := result.explanation()
		switch note := (&junitNote{lines[0], strings.Join(lines, "\n")}); result.Status {
		case Failed:
			c.Failure = note
		case Skipped:
			c.Skipped = note
		}
		suite.Cases = append(suite.Cases, c)
	}
	data, err := xml.MarshalIndent(struct {
		XMLName xml.Name   `xml:"testsuites"`
		Suite   junitSuite `xml:"testsuite"`
	}{Suite: suite}, "", "  ")
	return xml.Header + string(data) + "\n", err
}
