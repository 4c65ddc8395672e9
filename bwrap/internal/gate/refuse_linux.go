package gate

import (
	"errors"
	"path/filepath"

	"golang.org/x/sys/unix"

	"sbx/profile"
)

// A Refusal is an access that failed because of the sandbox.
type Refusal struct {
	Path string
	Read bool
	// Why is set if the rules alone do not explain it.
	Why string
}

// maxTold bounds the memory that a command can use up by being refused.
const maxTold = 10000

func (g *Gate) report(refusal Refusal) {
	if !g.told[refusal] && len(g.told) < maxTold {
		g.told[refusal] = true
		g.Report(refusal)
	}
}

// refuse answers a change that the rules forbid. Where no rule grants it, the
// read-only mount gives the answer, as it would with no gate.
func (g *Gate) refuse(path string) answer {
	g.report(Refusal{Path: path})
	if g.Rules.Granted(path) || g.Rules.Access(path) == profile.Hidden {
		return result(unix.EACCES)
	}
	return pass
}

// refuseName is refuse, also for what the gate closes beyond the rules.
func (g *Gate) refuseName(path string) answer {
	why := "it holds, or would lead to, a protected path"
	switch held := g.protectedIn(path); {
	case g.armsGit(path):
		why = "a repository's hooks and configuration are protected"
	case held != "":
		why += ": " + held
	case len(g.touched) >= maxTouched:
		why += ", or " + tooManyNotes
	}
	return g.refuseFor(path, why)
}

// refuseFor gives a reason of the gate's own, unless a rule closes the path anyway.
func (g *Gate) refuseFor(path, why string) answer {
	if g.Rules.Access(path) != profile.Writable {
		return g.refuse(path)
	}
	g.report(Refusal{Path: path, Why: why})
	return result(unix.EACCES)
}

const tooManyNotes = "this run has changed more of git's files than sbx can keep track of"

func unlisted(dir string) string {
	return dir + " cannot be listed, so sbx cannot check what would move"
}

// lost answers a change whose path led nowhere.
func (r *request) lost(rt route, err error) answer {
	// If the kernel looked again, another thread might have made the directory, and it would say EACCES.
	if errors.Is(err, unix.ENOENT) {
		return result(err)
	}
	if errors.Is(err, unix.EACCES) { // perhaps through a hidden directory, which the launcher can tell
		r.report(Refusal{Path: r.spelled(rt)})
	}
	return pass
}

// traceRead reports a read that the kernel is about to refuse.
func (r *request) traceRead(rt route) answer {
	if errors.Is(unix.Faccessat(rt.from, rt.text, unix.R_OK, 0), unix.EACCES) {
		r.report(Refusal{Path: r.spelled(rt), Read: true})
	}
	return pass
}

// spelled returns the route as an absolute path, with its links not followed.
func (r *request) spelled(rt route) string {
	if from, err := r.pathOf(rt.from); err == nil && !filepath.IsAbs(rt.text) {
		return from + "/" + rt.text
	}
	return rt.text
}
