// Package sshconfig makes a copy of the user's ssh configuration that a sandboxed
// command may read. The copy says where each alias leads and which key it takes.
// It leaves out comments, variables and commands, any of which may hold a secret.
package sshconfig

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/inputs"
)

// SystemFile is what ssh reads after the user's file.
const SystemFile = "/etc/ssh/ssh_config"

// CopyName is the name of the copy among a sandbox's own files. Where it can, a back end shows it as SystemFile too.
const CopyName = "ssh_config"

// kept are the keywords that the copy has, besides Host, Match and a ProxyCommand that is a plain jump.
const kept = ` hostname user port proxyjump hostkeyalias addressfamily
	canonicalizehostname canonicaldomains canonicalizefallbacklocal canonicalizemaxdots canonicalizepermittedcnames
	identityfile identitiesonly certificatefile preferredauthentications pubkeyauthentication passwordauthentication batchmode
	userknownhostsfile globalknownhostsfile stricthostkeychecking checkhostip
	ciphers macs kexalgorithms hostkeyalgorithms pubkeyacceptedalgorithms pubkeyacceptedkeytypes casignaturealgorithms
	compression connecttimeout connectionattempts serveraliveinterval serveralivecountmax tcpkeepalive loglevel requesttty `

// maxDepth is ssh's own limit on nested includes. maxFiles ends a file that includes itself many times over.
const maxDepth, maxFiles = 16, 1000

// An Access says what becomes of a file of the configuration.
type Access uint8

// The kinds of access.
const (
	// Copy takes the file's lines.
	Copy Access = iota
	// Refer leaves the file for ssh to read inside the sandbox, and believes none of it.
	Refer
	// Omit leaves the file out.
	Omit
)

// A Config is the user's configuration, with its includes.
type Config struct {
	// Text is the copy. It is "" if it would set nothing.
	Text string
	// These are the absolute paths that any block names.
	IdentityFiles, IdentityAgents, KnownHosts []string
}

// Read reads home's .ssh/config. Like ssh, it passes over a file that cannot be read.
func Read(home string, access func(path string) Access) Config {
	r := &reader{home: home, access: access, keywords: strings.Fields(kept)}
	r.include(filepath.Join(home, ".ssh", "config"), block{}, 0)
	r.Text = r.text.String()
	return r.Config
}

// A block is the condition under which lines count. The zero block always holds.
type block struct {
	// header is the line that starts it, and criteria the same as arguments of Match.
	header, criteria string
	// dropped is set if the condition runs a command. That is for ssh outside alone.
	dropped bool
}

type reader struct {
	Config
	home     string
	access   func(string) Access
	keywords []string
	text     strings.Builder
	// written is the block that text ends in.
	written block
	files   int
}

func (r *reader) include(path string, outer block, depth int) {
	if r.files++; depth > maxDepth || r.files > maxFiles {
		return
	}
	switch r.access(path) {
	case Refer:
		r.write(outer, "Include", path)
	case Copy:
		data, _ := git.ReadFile(path)
		current := outer
		for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
			switch keyword, args := split(line); {
			case len(args) == 0:
			case keyword == "host" || keyword == "match":
				current = outer.within(keyword, args)
			case keyword == "include":
				r.includeAll(args, current, depth+1)
			default:
				r.option(current, keyword, args)
			}
		}
	}
}

func (r *reader) includeAll(patterns []string, outer block, depth int) {
	for _, pattern := range patterns {
		if pattern = fspath.ExpandHome(pattern, r.home); !filepath.IsAbs(pattern) {
			pattern = filepath.Join(r.home, ".ssh", pattern)
		}
		paths, _ := inputs.Glob(pattern) // a malformed one matches nothing
		for _, path := range paths {
			// Unlike Go's, ssh's wildcards do not match a leading dot.
			if filepath.Base(path)[0] != '.' || filepath.Base(pattern)[0] == '.' {
				r.include(path, outer, depth)
			}
		}
	}
}

func (r *reader) option(b block, keyword string, args []string) {
	lists := map[string]*[]string{"identityfile": &r.IdentityFiles, "identityagent": &r.IdentityAgents, "userknownhostsfile": &r.KnownHosts}
	if list := lists[keyword]; list != nil {
		for _, arg := range args {
			for _, path := range r.expand(arg) {
				if filepath.IsAbs(path) && !slices.Contains(*list, path) {
					*list = append(*list, path)
				}
			}
		}
	}
	if slices.Contains(r.keywords, keyword) || keyword == "proxycommand" && isJump(args) {
		r.write(b, keyword, args...)
	}
}

// expand returns the files that a path can stand for. A token such as "%h" stands for any text within a name.
func (r *reader) expand(path string) []string {
	if path = fspath.ExpandHome(strings.NewReplacer("%d", "~", "${HOME}", "~").Replace(path), r.home); !strings.Contains(path, "%") {
		return []string{path}
	}
	var pattern strings.Builder
	for i := 0; i < len(path); i++ {
		if path[i] == '%' && i+1 < len(path) {
			if i++; path[i] != '%' {
				pattern.WriteByte('*')
				continue
			}
		}
		if strings.IndexByte(`*?[\`, path[i]) >= 0 {
			pattern.WriteByte('\\')
		}
		pattern.WriteByte(path[i])
	}
	paths, _ := inputs.Glob(pattern.String()) // the pattern is valid
	return paths
}

// isJump recognises "ssh -W %h:%p HOST", the older spelling of ProxyJump.
func isJump(args []string) bool {
	rest := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return slices.Contains([]string{"-q", "-W", "%h:%p", "[%h]:%p"}, arg) })
	return len(rest) == 2 && rest[0] == "ssh" && slices.Contains(args, "-W")
}

func (r *reader) write(b block, keyword string, args ...string) {
	if b.dropped {
		return
	}
	if b != r.written {
		if r.written = b; b.header == "" {
			b.header = "Match all"
		}
		fmt.Fprintln(&r.text, b.header)
	}
	fmt.Fprintln(&r.text, keyword, join(args))
}

// within returns the block that a Host or Match line starts, in a file that b includes. The copy
// is one file, so the conditions of both go into one Match line.
func (b block) within(keyword string, args []string) block {
	inner := block{header: keyword + " " + join(args), criteria: join(args), dropped: b.dropped}
	switch {
	case keyword == "host":
		inner.criteria = "originalhost " + join([]string{strings.Join(args, ",")})
	case strings.EqualFold(args[len(args)-1], "all"): // which ssh takes only by itself, or after "canonical" or "final"
		inner.criteria = join(args[:len(args)-1])
	}
	for _, arg := range args {
		name, _, _ := strings.Cut(strings.TrimPrefix(arg, "!"), "=")
		inner.dropped = inner.dropped || keyword == "match" && strings.EqualFold(name, "exec")
	}
	if b.criteria != "" {
		inner.criteria = strings.TrimSpace(b.criteria + " " + inner.criteria)
		inner.header = "match " + inner.criteria
	}
	return inner
}
