package git

import (
	"slices"
	"strings"
)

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
