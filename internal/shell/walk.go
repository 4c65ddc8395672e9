package shell

import (
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

func (s *script) walk(root syntax.Node) {
	syntax.Walk(root, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.Stmt:
			s.statement(n)
			return false
		case *syntax.CmdSubst, *syntax.ProcSubst, *syntax.Subshell, *syntax.Block, *syntax.IfClause, *syntax.CaseClause, *syntax.TestClause:
			s.line.Nested = true
		case *syntax.WhileClause, *syntax.ForClause:
			s.line.Nested, s.line.Loops = true, true
		case *syntax.WordIter:
			if n.Name != nil {
				s.loopVariable(n)
			}
		case *syntax.FuncDecl, *syntax.CoprocClause:
			s.line.Nested, s.line.Loops = true, true
			s.opaque("a function or coprocess")
		default:
			if what := s.evaluates(node); what != "" {
				s.opaque(what)
			}
		}
		return true
	})
}

func (s *script) loopVariable(n *syntax.WordIter) {
	s.add(&Command{Assigns: []Assign{{n.Name.Value, n.Name.Value + "="}}, Via: s.via}, s.depth)
	if len(n.Items) > 0 {
		s.vars[n.Name.Value] = s.word(n.Items[0])
	}
}

// evaluates names the constructs in which bash may run a variable's value as
// code, as it does a[$(cmd)] in arithmetic.
func (s *script) evaluates(node syntax.Node) string {
	const arithmetic = "arithmetic on variables"
	switch n := node.(type) {
	case *syntax.ArithmExp:
		if strings.Trim(s.source(n)[1:], "0123456789+-*/%() ") != "" {
			return arithmetic
		}
	case *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
		return arithmetic
	case *syntax.BinaryTest:
		if OneOf(n.Op.String(), "-eq -ne -lt -le -gt -ge") && (!s.isNumber(n.X) || !s.isNumber(n.Y)) {
			return arithmetic
		}
	case *syntax.UnaryTest:
		if n.Op == syntax.TsVarSet || n.Op == syntax.TsRefVar {
			return arithmetic
		}
	case *syntax.Assign:
		if n.Index != nil || n.Array != nil {
			return "an array"
		}
	case *syntax.ExtGlob:
		return "an extended glob"
	case *syntax.ParamExp:
		computed := !s.isNumber(n.Index) || n.Slice != nil && (!s.isNumber(n.Slice.Offset) || !s.isNumber(n.Slice.Length))
		if n.Excl || computed || n.Exp != nil && OneOf(n.Exp.Op.String(), "@ = :=") {
			return "an expansion that evaluates or assigns"
		}
	}
	return ""
}

// isNumber reports whether n, which may be nil, gives arithmetic no variable to evaluate.
func (s *script) isNumber(n syntax.Node) bool {
	return n == nil || OneOf(s.source(n), "@ * $? $#") || strings.Trim(s.source(n), "0123456789- ") == ""
}

func (s *script) statement(stmt *syntax.Stmt) {
	c := &Command{Via: s.via}
	first := len(s.line.Commands)
	s.keepText(stmt)
	for _, r := range stmt.Redirs {
		s.walk(r)
		s.redirect(c, r)
	}
	var expanded []Word
	switch n := stmt.Cmd.(type) {
	case nil:
	case *syntax.CallExpr:
		s.walk(n)
		c.Words, expanded = s.words(n.Args)
		for _, a := range n.Assigns {
			c.Assigns = append(c.Assigns, s.assign(a))
		}
	case *syntax.DeclClause:
		s.walk(n)
		c.Words = []Word{literal(n.Variant.Value)}
		for _, a := range n.Args {
			c.Words = append(c.Words, literal(s.assign(a).Raw))
		}
	case *syntax.BinaryCmd:
		outer := s.piped
		s.statement(n.X)
		if n.Op == syntax.Pipe || n.Op == syntax.PipeAll {
			s.piped = slices.Clip(s.line.Commands[first:])
		}
		s.statement(n.Y)
		s.piped = outer
	default:
		s.walk(n)
	}
	c.Feeders = s.piped
	if len(c.Words) > 0 && len(s.line.Commands) > first {
		c.Feeders = slices.Concat(s.piped, s.line.Commands[first:])
	}
	s.add(c, s.depth)
	if expanded != nil {
		s.add(c.inner(expanded), s.depth+1)
	}
}

func (s *script) keepText(stmt *syntax.Stmt) {
	text := strings.TrimRight(s.source(stmt), "; ")
	if _, isList := stmt.Cmd.(*syntax.BinaryCmd); !isList {
		s.line.Statements = append(s.line.Statements, text)
	} else if len(text) <= maxPlain { // each holds the one before, so long ones would take quadratic time
		s.line.Lists = append(s.line.Lists, text)
	}
}

func (s *script) assign(a *syntax.Assign) Assign {
	if a.Name == nil {
		return Assign{Raw: s.source(a)}
	}
	if !a.Naked {
		value := s.word(a.Value)
		if value.Glob { // it is expanded only when it is used, by which time its quotes are gone
			value = value.unquoted()
		}
		s.vars[a.Name.Value] = value
	}
	return Assign{a.Name.Value, s.source(a)}
}

func (s *script) redirect(c *Command, r *syntax.Redirect) {
	if r.N != nil && strings.HasPrefix(r.N.Value, "{") {
		s.opaque("a redirection that assigns")
	}
	redirect := Redirect{Target: s.word(r.Word)}
	if _, split := s.fields(r.Word, redirect.Target); split {
		redirect.Target.Dynamic = true
	}
	switch r.Op {
	case syntax.Hdoc, syntax.DashHdoc:
		redirect.Target = Word{}
		if r.Hdoc != nil && len(r.Hdoc.Parts) > 0 {
			var b wordBuilder
			s.parts(&b, r.Hdoc.Parts, true)
			redirect.Target = literal(b.value.String())
		}
	case syntax.WordHdoc:
	case syntax.DplIn, syntax.DplOut:
		if redirect.Target.Literal() && strings.Trim(strings.TrimSuffix(redirect.Target.Value, "-"), "0123456789") == "" {
			return
		}
		redirect.Writes = true
	case syntax.RdrIn:
		redirect.Reads = true
	default:
		redirect.Reads, redirect.Writes = r.Op == syntax.RdrInOut, true
	}
	c.Redirects = append(c.Redirects, redirect)
}

// add records c and whatever it runs in turn.
func (s *script) add(c *Command, depth int) {
	*s.budget -= len(c.Words)
	switch {
	case len(c.Words)+len(c.Assigns)+len(c.Redirects) == 0:
	case depth > maxDepth:
		s.fail(fmt.Errorf("it nests commands more than %d deep", maxDepth))
	case len(s.line.Commands) >= maxCommands || *s.budget < 0:
		s.fail(fmt.Errorf("it has more than %d commands", maxCommands))
	default:
		s.line.Commands = append(s.line.Commands, c)
		s.seeThrough(c, depth+1)
	}
}
