package integration

import "testing"

func TestGitSeesNoChangeInAHiddenFile(t *testing.T) {
	bothWays(t, func(w *world, run func(string, ...string) result) {
		w.write(".claude/settings.json", denying("Read(.env.*)", "Read(./secrets/**)"))
		w.sh(`mkdir -p secrets/sub; echo a >a; echo KEY=example >.env.example; echo s3cret >secrets/sub/k; echo true >secrets/run; chmod +x secrets/run
			touch .env.empty; git add -A; git commit -qm first; echo untracked >secrets/mine; echo mine >>.git/info/exclude`).ok()
		const work = `test -z "$(git status --porcelain)"; git diff --exit-code; echo more >>a; git stash -q; git stash pop -q; git add -A
			git commit -qam next; test "$(git show --name-only --format=)" = a`
		run(work).ok()
		for _, path := range []string{".env.example", "secrets/sub/k", "secrets/mine"} {
			run("cat " + path).fails().says("Permission denied").lacks("KEY=").lacks("s3cret")
			run("chmod 600 " + path + " || echo >" + path).fails()
		}
		w.sh(work).ok()
		run(work).ok()

		const cannotAdd = "so git cannot add it"
		w.sh("mkdir sub; touch sub/.env.local").ok()
		run("git add missing").fails().lacks(cannotAdd)
		run("git switch missing").fails().lacks(cannotAdd)
		run("cd sub; git add .env.local").fails().says("sub/.env.local is hidden").says(cannotAdd)
		if !canHold() {
			run("cd sub; git add -A").fails().says("sub/.env.local is hidden").says(cannotAdd)
			run("git stash -u").fails().says("sub/.env.local is hidden")
		}
		w.sh("rm -r sub").ok()

		// An edit outside stays the user's own.
		w.sh("echo KEY=s3cret >.env.new; mv .env.new .env.example").ok()
		run(work + "; git diff; git log -p .env.example").ok().lacks("s3cret")
		w.sh("git diff").ok().out("+KEY=s3cret")
		w.sh("git commit -qam mine").ok()
		run(work).ok()

		// Git cannot replace it while it has an edit, and must not seem to have.
		w.write(".env.example", "KEY=edited\n")
		run("git switch -q --detach $(git rev-list --max-parents=0 HEAD)").exit(125).says("git restore -- .env.example")
		if got := w.read(".env.example"); got != "KEY=edited\n" {
			w.t.Errorf("the file holds %q", got)
		}
	})
}
