package profile

import (
	"fmt"
	"math/bits"
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/rules"
)

// A limit is something that can set an entry aside. Limits combine with |.
type limit uint32

const (
	// widens needs `sbx trust` if it comes from a repository.
	widens limit = 1 << iota
	// approves is the same for what spares a prompt but leaves the sandbox as it is.
	approves
	// trustedOnly never counts from a repository.
	trustedOnly
	managedOnly
	// scrubbable does not count under scrubVariable.
	scrubbable
	// credential counts even from a user file that --setting-sources omits.
	credential

	// These locks, once engaged, set aside a repository's entries.

	lockAdmin       // the administrator requires the sandbox
	lockProxy       // the administrator denies hosts
	lockStrict      // strictAllowlist
	lockReads       // the administrator hides paths
	lockWorkspace   // blockReadsOutsideWorkingDirectories
	lockUnsandboxed // allowUnsandboxedCommands: false

	// These set aside the entries of every scope but managed.

	lockDomains
	lockLocalPorts
	lockReadPaths
	lockExcluded
	lockRules
	lockFileRules
	lockInspection
	lockVariables

	// lockAdminReads and lockReads concern only paths that may reach into a deny.
	lockAdminReads

	firstLock    = lockAdmin
	managedLocks = lockDomains | lockLocalPorts | lockReadPaths | lockExcluded | lockRules | lockFileRules | lockInspection | lockVariables
	// adminRequired is what a setting that makes the sandbox mandatory engages.
	adminRequired = lockAdmin | lockAdminReads
	// opening is every limit that only an entry that opens something has.
	opening = widens | approves | trustedOnly
)

// scrubVariable is how Claude Code is told that its commands are not to be trusted at all.
const scrubVariable = "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB"

// judge decides which entries count, and gives the others their reason.
func (p *Policy) judge() {
	srt := slices.ContainsFunc(p.sources, func(s *source) bool { return s.srt })
	p.setAside(func(e *Entry) string { return p.outOfScope(e, srt) })

	locks := p.engagedLocks()
	p.exemptCarveOuts(locks)
	p.setAside(func(e *Entry) string {
		if !e.source.above || e.limits&opening == 0 || e.harmless {
			return ""
		}
		e.quiet = true
		return "a file above the workspace can only tighten the sandbox"
	})
	hidden := p.hiddenBy(func(s Scope) bool { return !s.IsRepo() })
	p.setAside(func(e *Entry) string { return e.lockedOut(locks, hidden) })

	p.checkTrust()

	winners := p.winners(func(*Entry) bool { return true })
	for _, e := range p.Entries {
		if winner := winners[e.Setting]; e.single && e.Ignored == "" && winner != e {
			e.ignoreQuietly("overridden by " + winner.Origin.String())
		}
	}
}

func (p *Policy) setAside(reason func(*Entry) string) {
	for _, e := range p.Entries {
		if e.Ignored == "" {
			e.Ignored = reason(e)
		}
	}
}

func (p *Policy) outOfScope(e *Entry, srt bool) string {
	switch {
	case e.source.omitted && e.limits&credential == 0:
		e.quiet = true
		return "--setting-sources omits user settings"
	case srt && e.limits&opening != 0 && (e.Scope == ScopeUser || e.Scope.IsRepo()):
		e.quiet = true
		return "with an srt file, other files can only tighten the sandbox"
	case e.limits&managedOnly != 0 && e.Scope != ScopeManaged:
		return "only managed settings may set it"
	case e.limits&trustedOnly != 0 && e.Scope.IsRepo():
		return "only user settings, --settings and managed settings may set it"
	case e.limits&scrubbable != 0 && p.scrubbed:
		return scrubVariable + " is set"
	}
	return ""
}

// winners returns, for each scalar, the highest entry that counts.
func (p *Policy) winners(among func(*Entry) bool) map[string]*Entry {
	winners := map[string]*Entry{}
	for _, e := range p.Entries {
		if e.single && e.Ignored == "" && among(e) {
			winners[e.Setting] = e
		}
	}
	return winners
}

// engagedLocks maps each lock that is on to an entry that turned it on.
func (p *Policy) engagedLocks() map[limit]*Entry {
	// A repository cannot undo a lock by overriding the value that engages it.
	winners := p.winners(func(e *Entry) bool { return !e.Scope.IsRepo() })
	locks := map[limit]*Entry{}
	for _, e := range p.Entries {
		if e.Ignored != "" || e.single && winners[e.Setting] != e {
			continue
		}
		for rest := e.engages; rest != 0; rest &= rest - 1 {
			locks[1<<bits.TrailingZeros32(uint32(rest))] = e
		}
	}
	return locks
}

func (e *Entry) lockedOut(locks map[limit]*Entry, hidden []rules.Pattern) string {
	for lock := firstLock; lock <= e.limits; lock <<= 1 {
		by := locks[lock]
		switch {
		case by == nil || e.limits&lock == 0 || e.Scope == ScopeManaged:
		case lock&managedLocks == 0 && !e.Scope.IsRepo():
		case lock&(lockReads|lockAdminReads) != 0 && !mayReach(*e.paths, hidden):
		default:
			return "locked by " + by.String()
		}
	}
	return ""
}

// hiddenBy returns what some scopes deny reading, as written and with links followed.
func (p *Policy) hiddenBy(scopes func(Scope) bool) []rules.Pattern {
	if !slices.ContainsFunc(p.Entries, func(e *Entry) bool { return e.Scope.IsRepo() && e.limits&lockReads != 0 }) {
		return nil // nothing will be compared, so spare the look-ups
	}
	var hidden []rules.Pattern
	for _, e := range p.Entries {
		if e.Setting == settingDenyRead && e.Ignored == "" && scopes(e.Scope) {
			hidden = append(hidden, *e.paths, rules.Pattern{Base: fspath.RealPath(e.paths.Base), Glob: e.paths.Glob})
		}
	}
	return hidden
}

// mayReach reports whether an allow could open something that hidden covers.
// Where a glob or an automounted path leads cannot be known beforehand.
func mayReach(allow rules.Pattern, hidden []rules.Pattern) bool {
	if len(allow.Glob) > 0 || fspath.Within(allow.Base, "/net") {
		return true
	}
	target := fspath.RealPath(allow.Base)
	return slices.ContainsFunc(hidden, func(deny rules.Pattern) bool { return deny.Covers(allow.Base) || deny.Covers(target) })
}

// exemptCarveOuts frees from locks and trust a repository's allowRead that only
// takes back part of its own denyRead: the pair opens nothing.
func (p *Policy) exemptCarveOuts(locks map[limit]*Entry) {
	own, others := p.hiddenBy(Scope.IsRepo), p.hiddenBy(func(s Scope) bool { return !s.IsRepo() })
	for _, e := range p.Entries {
		if e.Setting != settingAllowRead || !e.Scope.IsRepo() || mayReach(*e.paths, others) || !mayReach(*e.paths, own) {
			continue
		}
		if locks[lockWorkspace] == nil || fspath.Within(fspath.RealPath(e.paths.Base), p.Places.Workspace) {
			e.limits &^= lockAdminReads | lockReads | lockWorkspace
			e.harmless = true
		}
	}
}

// noteIgnored gives one notice for each reason, however many entries share it.
func (p *Policy) noteIgnored() {
	var reasons []string
	groups := map[string][]*Entry{}
	for _, e := range p.Entries {
		if e.Ignored != "" && !e.quiet {
			if groups[e.Ignored] == nil {
				reasons = append(reasons, e.Ignored)
			}
			groups[e.Ignored] = append(groups[e.Ignored], e)
		}
	}
	for _, reason := range reasons {
		first := locate(groups[reason][0].Rule)
		what := first + " is"
		if more := len(groups[reason]) - 1; more > 0 {
			what = fmt.Sprintf("%s and %d more (see `sbx config`) are", first, more)
		}
		// A lack of trust is no fault in a file, and keeps closed what the command may need.
		about := groups[reason][0].File
		if slices.ContainsFunc(groups[reason], func(e *Entry) bool { return e.untrusted || e.File == "" }) {
			about = ""
		}
		p.remark(about, Notice{Text: what + " ignored: " + reason})
	}
}
