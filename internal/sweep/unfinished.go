package sweep

import (
	"slices"
	"strings"

	"sbx/internal/git"
)

// Hazards returns what the unfinished rebase or the like in a git directory
// would run, with each file named from that directory, wherever it moves.
func Hazards(gitDir string) []git.Hazard {
	hazards := git.Unfinished(gitDir)
	for i, h := range hazards {
		hazards[i].File = strings.TrimPrefix(h.File, gitDir+"/")
	}
	return hazards
}

// unfinished takes out of a stopped rebase what the user's "git rebase --continue"
// would run, unless it was there before the command.
func (s *sweeper) unfinished(gitDir place, before []git.Hazard) {
	for _, name := range git.StateDirs {
		if dir := gitDir.child(name); gitDir.has(name) {
			for _, e := range s.entries(dir) {
				if file := dir.child(e.Name()); e.Type().IsRegular() && !file.isSettled() && gitDir.handle != "" {
					data, _ := git.ReadFile(file.via) // what cannot be read is not put back
					s.replace(file, data, unsettled)
				}
			}
		}
	}
	done := map[string]bool{}
	for _, h := range Hazards(gitDir.via) {
		if slices.Contains(before, h) || done[h.File] || strings.HasSuffix(h.File, Suffix) {
			continue
		}
		done[h.File] = true
		file := gitDir.child(h.File)
		var rest []byte
		// Git could not go on without its list of steps.
		if todo, err := git.ReadFile(file.via); err == nil && strings.HasSuffix(h.File, "todo") && file.isSettled() && !slices.Contains(todo, 0) {
			rest = git.WithoutCommands(todo, func(why string) bool { return slices.Contains(before, git.Hazard{File: h.File, Why: why}) })
		}
		s.replace(file, rest, h.Why)
	}
}
