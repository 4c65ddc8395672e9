package sweep

import "sbx/internal/git"

// Modules is the name of the file that lists a checkout's submodules. Every
// clone and checkout writes it, so it is judged afterwards and not closed.
const Modules = ".gitmodules"

// modules puts before back in place of a list of submodules that could run a program or lead outside.
func (s *sweeper) modules(file place, before []byte) {
	if mode, ok := file.kind(); !ok || !mode.IsRegular() {
		s.moveAside(file, unchecked)
		return
	}
	now, err := git.ReadFile(file.via)
	switch why := git.RiskyModule(before, now); {
	case err != nil:
		s.replace(file, before, "it could not be read")
	case why != "":
		s.replace(file, before, why)
	case file.handle != "" && !file.isSettled():
		s.replace(file, now, unsettled)
	}
}
