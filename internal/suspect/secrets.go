package suspect

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"sbx/internal/environ"
	"sbx/internal/git"
	"sbx/internal/shell"
	"sbx/internal/wellknown"
	"sbx/profile"
)

// A Withholding tells of secrets that the command did not get, and may have failed for.
type Withholding struct {
	profile.Notice
	// Variable is the one that the hint would let through, or "".
	Variable string
}

// plainTools fail often, and never for want of a secret.
var plainTools = []string{
	":", "[", "awk", "cat", "cd", "cmp", "cp", "cut", "diff", "echo", "exit", "false", "fd", "find", "git", "grep", "head", "jq", "kill", "ls",
	"mkdir", "mv", "printf", "pwd", "rg", "rm", "sed", "set", "sh", "bash", "zsh", "sleep", "sort", "source", "stat", "tail", "tee", "test",
	"touch", "tr", "true", "uniq", "wc", "which", "xargs",
}

// loginSigns are in what programs say when they lack a secret, or a server turns one down.
var loginSigns = []string{"401", "403", "unauthori", "authenticat", "credential", "api key", "api_key", "apikey", "password", "logged in", "signature"}

// Withheld returns what the defaults have kept from the command, as far as its words or its output point to that.
// If its output cannot be read, sbx can only guess. It does so once for each secret, and keeps those in guessed.
func (f Failure) Withheld(guessed *sync.Map) (all []Withholding) {
	line, output := strings.Join(f.Args, " "), f.Output.end()
	named := strings.FieldsFunc(line+" "+output, func(r rune) bool { return !wellknown.IsVariableName("_" + string(r)) })
	lower := strings.ToLower(output)
	refused := slices.ContainsFunc(loginSigns, func(sign string) bool { return strings.Contains(lower, sign) })
	programs := sync.OnceValue(f.programs)
	mayNeed := func(name string, tools []string) bool {
		if f.Output.file != nil && !refused || !slices.ContainsFunc(programs(), func(program string) bool {
			return slices.Contains(tools, program) || tools == nil && !slices.Contains(plainTools, program)
		}) {
			return false
		}
		_, told := guessed.LoadOrStore(name, true)
		return !told || refused
	}

	defaults := &f.Policy.Credentials.Defaults
	var sure, possible []string
	for _, pair := range f.Env {
		name, value, _ := strings.Cut(pair, "=")
		switch d := f.Policy.CheckVariable(name, value); {
		case !profile.YieldsToPassEnv(d) || d.Rule.Key == profile.MaskedToken || environ.IsOwn(name) || !wellknown.IsVariableName(name):
		case slices.Contains(named, name):
			sure = append(sure, name)
		case d.Rule.Key == profile.SecretVariable && mayNeed(name, nil):
			possible = append(possible, name)
		}
	}
	if sure == nil {
		sure = possible
	}
	if slices.Sort(sure); sure != nil {
		why := f.Policy.CheckVariable(sure[0], f.Env.Get(sure[0])).Rule
		text := fmt.Sprintf("withheld the variable %s (%v), which the command may need", sure[0], why)
		if len(sure) > 1 {
			text += "; also " + few(sure[1:])
		}
		all = append(all, Withholding{profile.Notice{Text: text, Hint: f.Policy.PassHint(sure[0])}, sure[0]})
	}
	for _, m := range defaults.Env {
		// A mask works wherever it is meant to, so a tool's mere failure says nothing about it.
		provider, _, _ := strings.Cut(strings.ToLower(m.Text), "_")
		if refused && (slices.Contains(named, m.Text) || len(provider) > len("gh") && strings.Contains(lower, provider) || m.Tools != nil && mayNeed(m.Text, m.Tools)) || f.Output.file == nil && f.usedElsewhere(m, named, programs) {
			text := fmt.Sprintf("%s is a placeholder, which works only in the login of a request to %s", m.Text, few(hostsOf(m)))
			all = append(all, Withholding{profile.Notice{Text: text, Hint: "if the command needs the value itself, " + f.Policy.PassHint(m.Text)}, m.Text})
		}
	}
	for _, m := range defaults.Files {
		if m.Stranded && m.Tools != nil && !f.hasToken(m.Tools) && mayNeed(m.Text, m.Tools) {
			all = append(all, Withholding{Notice: profile.Notice{
				Text: m.Text + " is a copy with placeholders, and a login in it is sent to no host",
				Hint: "the user can mask it for its host, in credentials.files or credentials.envVars, or list the file in allowRead",
			}})
		}
	}
	return all[:min(len(all), maxSuspects)]
}

// usedElsewhere reports whether the command names a masked variable itself, or runs a tool for which the project's .npmrc does.
func (f Failure) usedElsewhere(m profile.DefaultMask, named []string, programs func() []string) bool {
	if slices.Contains(named, m.Text) {
		return true
	}
	path := filepath.Join(f.Policy.Places.Dir, ".npmrc")
	if !slices.ContainsFunc(programs(), func(program string) bool { return slices.Contains(m.Tools, program) }) || !f.Policy.CheckRead(path).Allowed() {
		return false
	}
	data, _ := git.ReadFile(path) // most projects have none
	return slices.ContainsFunc(wellknown.NPM.Find(string(data), nil).Secrets, func(s wellknown.Secret) bool {
		return s.Variable == m.Text && len(s.Sites) > 0 && !slices.Contains(hostsOf(m), s.Sites[0].Host)
	})
}

// hasToken reports whether a variable gives the tool a login, which it then prefers to its file's.
func (f Failure) hasToken(tools []string) bool {
	names := func(name string) bool {
		provider := wellknown.ProviderOf(name)
		return provider != nil && provider.GitUser != "" && slices.Contains(provider.Tools, tools[0])
	}
	c := &f.Policy.Credentials
	return slices.ContainsFunc(c.Defaults.Env, func(m profile.DefaultMask) bool { return names(m.Text) }) ||
		slices.ContainsFunc(c.MaskEnv, func(m profile.Mask) bool { return names(m.Text) })
}

// programs returns the names of those that the command line runs.
func (f Failure) programs() (names []string) {
	for _, c := range shell.Parse(shell.Join(f.Args)).Commands {
		if c.Name() != "" {
			names = append(names, c.Name())
		}
	}
	return names
}

func hostsOf(m profile.DefaultMask) (hosts []string) {
	for _, s := range slices.Concat(m.Sites, m.Named) {
		if !slices.Contains(hosts, s.Host) {
			hosts = append(hosts, s.Host)
		}
	}
	return hosts
}

func few(names []string) string {
	const most = 8
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
