package integration

import (
	"strings"
	"testing"
)

// Each line is typed with a Tab at its end. The files are there to be offered by mistake.
var completions = []struct{ typed, want string }{
	{"doc", "doctor"},
	{"help rew", "help rewind"},
	{"hook ins", "hook install"},
	{"hook cla", "hook claude"},
	{"hook --scope user install gem", "hook --scope user install gemini"},
	{"hook claude af", "hook claude af"},
	{"checkpoint ver", "checkpoint verify"},
	{"checkpoint list af", "checkpoint list af"},
	{"checkpoint extract-git 3 af", "checkpoint extract-git 3 afile"},
	{"why conn", "why connect"},
	{"why af", "why af"},
	{"why --allow-host a.test:80 wri", "why --allow-host a.test:80 write"},
	{"why read af", "why read afile"},
	{"completion zs", "completion zsh"},
	{"test one af", "test one afile"},
	{"diff -- af", "diff -- afile"},
	{"diff --sta", "diff --stat"},
	{"run --allow-h", "run --allow-host"},
	{"run --preset pyt", "run --preset python"},
	{"run --preset=npm,pyt", "run --preset=npm,python"},
	{"run --permission-mode acc", "run --permission-mode acceptEdits"},
	{"run --timeout af", "run --timeout af"},
	{"run --settings af", "run --settings afile"},
	{"run --settings=af", "run --settings=afile"},
	{"run -- a-progr", "run -- a-program"},
	{"run -q --allow-host=a.test:80 a-progr", "run -q --allow-host=a.test:80 a-program"},
	{"run -- a-program af", "run -- a-program afile"},
	{"run -- a-program --allow-h", "run -- a-program --allow-h"},
	{"run a-program diff --sta", "run a-program diff --sta"},
}

func TestCompletionInRealShells(t *testing.T) {
	t.Parallel()
	for _, shell := range []struct {
		name, start, load string
		// delegates is set if the shell can complete for the program that sbx is to run.
		delegates bool
	}{
		{"bash", "bash --norc", "source <(sandbox completion bash)", false},
		{"bash-completion", "bash --norc", "source /usr/share/bash-completion/bash_completion; source <(sandbox completion bash)", true},
		{"zsh", "zsh -f", "bindkey -e; autoload compinit; compinit -uD; source <(sandbox completion zsh)", true},
		{"zsh-fpath", "zsh -f", "bindkey -e; sandbox completion zsh > ~/_sandbox; fpath+=~; autoload compinit; compinit -uD", true},
		{"fish", "fish", "sandbox completion fish | source", true},
	} {
		t.Run(shell.name, func(t *testing.T) {
			t.Parallel()
			need(t, strings.Fields(shell.start)[0])
			w := newWorld(t)
			if shell.name == "bash-completion" && w.sh("test -e /usr/share/bash-completion/bash_completion").code != 0 {
				skip(t, "bash-completion is not installed")
			}
			w.write("afile", "")
			w.write("~/bin/a-program", "#!/bin/sh\necho \"<<$*>>\"\n")
			// Without the directory, fish starts to read every manual page.
			w.sh("mkdir -p ~/.local/share/fish/generated_completions; chmod +x ~/bin/a-program; ln -s " + sbxPath + " ~/bin/sandbox").ok()
			c := w.console()
			c.send("PATH=~/bin:$PATH; " + shell.start + "; a-program gone\r")
			c.send(shell.load + "; a-program ready\r").expect("<<ready>>")
			check := func(typed, want string) {
				// Ctrl-A goes to the start of the line, so that it is printed and not run.
				c.send("sandbox " + typed + "\t\x01a-program \r").expect("<<sandbox ")
				if got := c.expect(">>"); got != want {
					t.Errorf("%q became %q, want %q", typed, got, want)
				}
			}
			for _, tt := range completions {
				check(tt.typed, tt.want)
			}
			if shell.delegates {
				check("run -- ls --almo", "run -- ls --almost-all")
				check("run --preset=npm git cherry-p", "run --preset=npm git cherry-pick")
			}
			// Readline can miss a hang-up as it draws the prompt, so the shell is not left to one.
			c.send("exit\r").expect("<<gone>>")
			c.expect(prompt)
		})
	}
}

func TestCompletionRefusesANameThatIsCode(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("ln -s " + sbxPath + " 'a;b'; './a;b' completion bash").exit(125).says("cannot complete")
	w.sh("ln -s " + sbxPath + " sbx-1.2; ./sbx-1.2 completion bash").ok().out("-F _sbx-1.2 sbx-1.2")
}
