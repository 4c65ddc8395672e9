package suspect

import (
	"fmt"
	"regexp"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/text"
	"sbx/profile"
)

// UnaddedFile returns the way round a hidden file that git has stopped at, which spares the user opening it.
func (f Failure) UnaddedFile() (notice profile.Notice, ok bool) {
	// Git does not translate this, and gives the path from the top of the checkout.
	said := regexp.MustCompile(`open\("([^/].*)"\): `).FindStringSubmatch(f.Output.end())
	if said == nil {
		return notice, false
	}
	repo, _ := git.Find(f.Policy.Places.Dir)
	d := f.Policy.CheckRead(fspath.Absolute(repo.Root, said[1]))
	return profile.Notice{
		Text: fmt.Sprintf("%s is hidden (%v), so git cannot add it", text.Quote(said[1]), d.Rule),
		Hint: "list it in .gitignore; if git tracks it, run `git update-index --skip-worktree` on it",
	}, repo.Root != "" && !d.Allowed()
}
