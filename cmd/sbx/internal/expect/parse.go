package expect

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"sbx/internal/jsonfile"
	"sbx/netproxy/hostport"
	"sbx/profile"
)

// An Action is what a line tries.
type Action string

// The actions.
const (
	Read    Action = "read"
	Write   Action = "write"
	Connect Action = "connect"
	Env     Action = "env"
	Run     Action = "run"
)

// An Expectation is one line of a file.
type Expectation struct {
	File   string          `json:"file"`
	Line   int             `json:"line"`
	Want   profile.Verdict `json:"want"`
	Action Action          `json:"action"`
	// Text is the target as it was written.
	Text string `json:"target"`

	// target is an absolute path, a host:port or a variable's name.
	target string
	args   []string
}

func (e Expectation) String() string { return fmt.Sprintf("%s %s %s", e.Want, e.Action, e.Text) }

const (
	maxSize = 1 << 20
	maxLine = 8 << 10
)

// ReadFile reads the expectations in a file. Relative paths in it start at the policy's working directory.
func ReadFile(name string, policy *profile.Policy) ([]Expectation, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxSize+1))
	if err != nil {
		return nil, err
	} else if len(data) > maxSize {
		return nil, fmt.Errorf("%s: larger than 1 MiB", name)
	}
	var all []Expectation
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), "\n") {
		e := Expectation{File: name, Line: i + 1}
		if hint, err := e.parse(line, policy); err != nil {
			return nil, &profile.Error{Err: fmt.Errorf("%s:%d: %w", name, e.Line, err), Hint: hint}
		} else if e.Want != "" {
			all = append(all, e)
		}
	}
	if len(all) == 0 {
		return nil, &profile.Error{Err: fmt.Errorf("%s: no expectations", name), Hint: lineHint}
	}
	return all, nil
}

const (
	lineHint  = "a line is allow or deny, then read, write, connect, env or run, then the target"
	shellHint = "nothing is expanded but ~: put the text in single quotes, or for shell code write: run sh -c '...'"
)

func (e *Expectation) parse(line string, policy *profile.Policy) (hint string, err error) {
	if len(line) > maxLine {
		return "", errors.New("the line is longer than 8 KiB")
	}
	words, fields, err := split(line, policy.Places.Home)
	actions := []string{string(Read), string(Write), string(Connect), string(Env), string(Run)}
	switch {
	case err != nil:
		return shellHint, err
	case len(fields) == 0:
		return "", nil
	case fields[0] != string(profile.Allow) && fields[0] != string(profile.Deny):
		return lineHint, fmt.Errorf("%q is not allow or deny", fields[0])
	case len(fields) > 1 && !slices.Contains(actions, fields[1]):
		return cmp.Or(jsonfile.DidYouMean(fields[1], actions), lineHint), fmt.Errorf("unknown action %q", fields[1])
	case len(words) < 3 || len(fields) < 3 || fields[2] == "":
		return lineHint, errors.New("the target is missing")
	case len(fields) > 3 && fields[1] != string(Run):
		return "quote a path that holds a space", fmt.Errorf("%s takes one target", fields[1])
	}
	e.Want, e.Action, e.target, e.args = profile.Verdict(fields[0]), Action(fields[1]), fields[2], fields[2:]
	e.Text = line[words[2].Pos().Offset():words[len(words)-1].End().Offset()]
	switch e.Action {
	case Connect:
		x, err := policy.Explain(profile.ActionConnect, e.target)
		if err == nil {
			_, err = hostport.Parse(x.Target, 0)
		}
		e.target = x.Target
		return "write HOST:PORT", err
	case Env:
		if !syntax.ValidName(e.target) {
			return "a name has letters, digits and _, with no $, = or wildcard", errors.New("not the name of a variable")
		}
	case Read, Write:
		if slices.ContainsFunc(words[2].Parts, hasWildcard) {
			return "name each file, or quote a name that holds * or ?", errors.New("a wildcard would test one file of that very name")
		}
		if rest, ok := strings.CutPrefix(e.target, "~/"); ok { // it was in quotes
			e.target = policy.Places.Home + "/" + rest
		} else if !filepath.IsAbs(e.target) {
			e.target = policy.Places.Dir + "/" + e.target // not Join, which would drop "link/.."
		}
	}
	return "", nil
}

func hasWildcard(part syntax.WordPart) bool {
	lit, ok := part.(*syntax.Lit)
	return ok && strings.ContainsAny(strings.NewReplacer(`\\`, "", `\*`, "", `\?`, "").Replace(lit.Value), "*?")
}

// split reads a line as a shell's words, with no operators and no expansion but "~".
func split(line, home string) (words []*syntax.Word, fields []string, err error) {
	if strings.ContainsRune(line, 0) {
		return nil, nil, errors.New("the line holds a NUL")
	}
	for word, err := range syntax.NewParser().WordsSeq(strings.NewReader(line)) {
		if fault, ok := errors.AsType[syntax.ParseError](err); ok {
			return nil, nil, errors.New(fault.Text)
		} else if err != nil {
			return nil, nil, err
		}
		for node := range syntax.Preorder(word) {
			switch node.(type) {
			case *syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
			default:
				return nil, nil, fmt.Errorf("cannot expand %s", line[node.Pos().Offset():node.End().Offset()])
			}
		}
		words = append(words, word)
	}
	fields, err = expand.Fields(&expand.Config{Env: expand.ListEnviron("HOME=" + home)}, words...)
	return words, fields, err
}
