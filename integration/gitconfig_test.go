package integration

import "testing"

// Git outside runs each of these scripts, so a command can change none of them.
func TestWhatGitRunsIsProtected(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("~/.gitconfig", "\ufeff[credential \"\"]\r\n\thelper =\r\n[core]\r\n\thooksPath = hooks\r\n[alias]\r\n\tcheck = !sh tools/alias src.txt\r\n")
	scripts := []string{"hooks/pre-commit", "tools/alias", "tools/filter", "tools/editor"}
	for _, script := range scripts {
		w.write(script, "#!/bin/sh\necho "+script+" >&2\n")
	}
	w.write("tools/hook", "")
	w.write("src.txt", "")
	w.write(".gitattributes", "src.txt filter=f\n")
	w.env = append(w.env, "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=core.editor", "GIT_CONFIG_VALUE_0=tools/editor")
	w.sh("chmod +x hooks/* tools/*; git config filter.f.clean 'tools/filter %f'; git config hook.lint.command ./tools/hook").ok()

	const work = "echo x >> src.txt && touch tools/new && git add -A && git commit -q --allow-empty -em next && git check"
	outside, inside := w.sh(work).ok(), w.run(work).ok()
	for _, script := range scripts {
		outside.says(script)
		inside.says(script)
	}
	w.run(`for f in hooks/* tools/*; do (echo x >> $f || rm $f) 2>/dev/null && printf '%s;' $f; done; mv tools moved || echo stays`).
		ok().out("tools/new;stays").lacks("pre-commit;").lacks("alias;").lacks("editor;").lacks("filter;").lacks("hook;")
}

func TestANewRepositoryCannotKeepItsRefsInAnother(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("rm -rf .git").ok()
	w.run(`git init -q && printf '[user]\nname = Kept\n[extensions]\nrefStorage = files://%s/other/.git\n' ~ >> .git/config`).
		ok().says("extensions.refstorage")
	w.sh("git config -l").ok().out("Kept").lacks("refstorage")
}
