package git

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/shell"
)

// A Hazard is something that git would do, beyond changing the repository, on
// "--continue". Hazards are comparable, so those that the user left can be told from new ones.
type Hazard struct {
	// File is what to move aside. It may be the state's whole directory.
	File string
	// Why is a clause such as `it would run "make test"`.
	Why string
}

// Unfinished returns the hazards in the state of a rebase, am, cherry-pick or
// revert that has stopped in gitDir. Each linked worktree has a state of its own.
func Unfinished(gitDir string) (hazards []Hazard) {
	for _, name := range []string{"rebase-merge", "rebase-apply", "sequencer"} {
		dir := filepath.Join(gitDir, name)
		info, err := os.Lstat(dir)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		var entries []fs.DirEntry
		if err == nil && info.IsDir() {
			entries, err = os.ReadDir(dir)
		}
		if err != nil || !info.IsDir() {
			hazards = append(hazards, Hazard{dir, unreadable})
		}
		for _, e := range entries {
			file := filepath.Join(dir, e.Name())
			for _, why := range stateHazards(file, e) {
				hazards = append(hazards, Hazard{file, why})
			}
		}
	}
	return hazards
}

const unreadable = "sbx cannot tell what git would do with it"

func stateHazards(file string, e fs.DirEntry) []string {
	if !e.Type().IsRegular() {
		return []string{"it is not a plain file, and git would write to wherever it leads"}
	}
	var judge func(text string) []string
	switch strings.ToLower(e.Name()) { // the file system may ignore case
	case "git-rebase-todo", "todo":
		judge = todoHazards
	case "strategy":
		judge = func(text string) []string { return strategyHazards(strings.TrimRight(text, "\r\n")) }
	case "opts":
		judge = optionHazards
	case "apply-opt":
		judge = applyHazards
	default:
		if strings.ContainsFunc(e.Name(), func(r rune) bool { return r > '~' }) {
			return []string{unreadable} // to a Mac, "ſtrategy" is "strategy"
		}
		return nil
	}
	data, err := ReadFile(file)
	if err != nil || slices.Contains(data, 0) {
		return []string{unreadable}
	}
	return judge(string(data))
}

func wouldRun(command string) string { return "it would run " + strconv.Quote(command) }

func todoHazards(text string) (whys []string) {
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 1 && (words[0] == "exec" || words[0] == "x") {
			whys = append(whys, wouldRun(strings.TrimSpace(strings.TrimSpace(line)[len(words[0]):])))
		}
	}
	return whys
}

// strategyHazards knows git's own strategies. Any other is a program, and with a slash one in the checkout.
func strategyHazards(name string) []string {
	if slices.Contains([]string{"", "ort", "recursive", "resolve", "octopus", "ours", "subtree"}, name) {
		return nil
	}
	return []string{wouldRun("git-merge-" + name)}
}

func optionHazards(text string) (whys []string) {
	options, err := ParseConfig([]byte(text))
	if err != nil {
		return []string{unreadable}
	}
	for _, name := range options.values("options.strategy") {
		whys = append(whys, strategyHazards(name)...)
	}
	return whys
}

// applyHazards accepts the options that "git am" passes on to "git apply". Others can write any file.
func applyHazards(text string) (whys []string) {
	passed := []string{"--whitespace=", "--ignore-", "--no-ignore-", "--directory=", "--exclude=", "--include=", "--reject", "--no-reject", "-C", "-p"}
	for _, option := range quotedWords(text) {
		if !slices.ContainsFunc(passed, func(start string) bool { return strings.HasPrefix(option, start) }) {
			whys = append(whys, "it would give git apply the option "+strconv.Quote(option))
		}
	}
	return whys
}

// quotedWords splits a list that git has quoted for the shell.
func quotedWords(text string) (words []string) {
	for _, c := range shell.Parse(text).Written() {
		words = append(words, shell.Values(c.Words)...)
	}
	return words
}

// StateDirs are the directories, in a git directory, that [Unfinished] reads.
var StateDirs = []string{"rebase-merge", "rebase-apply", "sequencer"}

// WithoutCommands returns a rebase's list of steps less those that run a program, but for the hazards that may stay.
func WithoutCommands(todo []byte, mayStay func(why string) bool) []byte {
	rest := []byte{}
	for line := range strings.Lines(string(todo)) {
		if !slices.ContainsFunc(todoHazards(line), func(why string) bool { return !mayStay(why) }) {
			rest = append(rest, line...)
		}
	}
	return rest
}
