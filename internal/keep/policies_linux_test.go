package keep

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"sbx/internal/inputs"
	"sbx/profile"
)

func newHome(t *testing.T) (settings profile.Options, sh func(code string)) {
	inputs.Watch()
	home := t.TempDir()
	settings = profile.Options{Dir: filepath.Join(home, "project"), Env: []string{"HOME=" + home, "PATH=" + home + "/bin:/usr/bin:/bin", "TMPDIR=" + home + "/tmp"}}
	if err := os.Mkdir(settings.Dir, 0o755); err != nil {
		t.Fatal(err)
	}
	return settings, func(code string) {
		cmd := exec.Command("sh", "-c", `put() { mkdir -p "${1%/*}"; printf '%b\n' "$2" > "$1"; }; `+code)
		cmd.Dir, cmd.Env = settings.Dir, settings.Env
		_ = cmd.Run() // some changes find nothing to change
	}
}

func agree(a, b *profile.Policy) bool {
	return a.Files.Equal(&b.Files) && reflect.DeepEqual(a.Credentials, b.Credentials) && reflect.DeepEqual(a.Network, b.Network)
}

func TestKeptPolicyIsWhatALoadGives(t *testing.T) {
	changes := []string{
		`put ~/.claude/settings.json '{"permissions": {"deny": ["Read(**/*.pem)", "Edit(gen#/**)"]}}'`,
		`put ~/.config/sbx/settings.json '{"sandbox": {"filesystem": {"denyRead": ["~/link/s#", "~/keys/*.key"], "allowWrite": ["~/out#"]}}}'`,
		`put ~/dotfiles/s.json '{"sandbox": {"network": {"allowedDomains": ["h#.test"]}}}'`,
		`mkdir -p ~/.config/sbx; ln -sf ~/dotfiles/s.json ~/.config/sbx/settings.json`,
		`put ./.sbx.json '{"sandbox": {"filesystem": {"denyWrite": ["w#"]}}}'`, `rm .sbx.json`, `put ./.sbx.json '{"sandbox": 1}'`, `rm -r .sbx.json ~/.claude`,
		`put deep/d#/key.pem secret`, `mv deep deep#`, `rm -r deep`, `put ~/keys/#.key secret`, `mkdir ~/out#`,
		`mkdir -p ~/real#; ln -sfn ~/real# ~/link`, `put ~/link/s# secret`,
		`git init -q`, `git init -q sub#`, `git init -q sub#/inner`, `rm -rf .git`, `git config core.hooksPath hooks#`, `put ./.gitmodules '[submodule "m"]\npath = m#'`,
		`put ~/.gitconfig '[include]\npath = ~/more'`, `put ~/more '[core]\nfsmonitor = tool#'`, `put ~/bin/tool# ''; chmod +x ~/bin/tool#`,
		`put ~/.aws/credentials secret`, `mv ~/.aws ~/aws#; ln -s aws# ~/.aws`, `put ~/.npmrc '//registry.npmjs.org/:_authToken=npm_#aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa'`,
		`put ~/.ssh/config 'Include conf.d/*'`, `put ~/.ssh/conf.d/a 'IdentityFile ~/id#'`, `put ~/id# key`, `put ~/.bashrc '. ~/.secrets#'`, `put ~/.secrets# 'export API_TOKEN=aaaaaaaaaaaaaaaa'`,
		`put ./.vscode/tasks.json '{}'`, `put pkg#/.envrc ''`, `mkdir -p .claude; ln -sfn ../skills# .claude/skills`, `put ~/.claude.json.new '{}'; mv ~/.claude.json.new ~/.claude.json`,
	}
	for seed := range uint64(2) {
		settings, sh := newHome(t)
		var ps policies
		var done []string
		kept, random := 0, rand.New(rand.NewPCG(seed, 0))
		for range 70 {
			done = append(done, strings.ReplaceAll(changes[random.IntN(len(changes))], "#", fmt.Sprint(random.IntN(2))))
			sh(done[len(done)-1])
			got, gotErr := ps.load(settings)
			want, wantErr := profile.Load(settings)
			if fmt.Sprint(gotErr) != fmt.Sprint(wantErr) || want != nil && !agree(got, want) {
				t.Fatalf("seed %d: the policy is out of date after:\n%s", seed, strings.Join(done, "\n"))
			}
			if again, _ := ps.load(settings); again != nil && again == got {
				kept++
			}
		}
		if kept < 20 {
			t.Errorf("seed %d: only %d policies were kept", seed, kept)
		}
	}
}

func TestWhatAKeptPolicyOutlasts(t *testing.T) {
	settings, sh := newHome(t)
	until := time.Now().Add(time.Second)
	sh(`git init -q; put src/lib/main.c ''; put ~/.claude.json '{}'; put ~/.config/sbx/settings.json '{"sandbox": {"temporary": [` +
		`{"version": 1, "setting": "network.allowedDomains", "value": "a.test", "until": "` + until.Format(time.RFC3339Nano) + `"}]}}'`)
	var ps policies
	load := func(env ...string) *profile.Policy {
		settings := settings
		settings.Env = append(env, settings.Env...)
		policy, err := ps.load(settings)
		if err != nil {
			t.Fatal(err)
		}
		return policy
	}
	first := load()
	time.Sleep(time.Until(until))
	second := load()
	if !second.Expires.IsZero() {
		t.Errorf("it outlasted a grant that ended at %v", first.Expires)
	}
	sh(`echo changed > src/lib/main.c; put ~/.claude.json.new '{}'; mv ~/.claude.json.new ~/.claude.json`)
	if load("UNRELATED=1") != second {
		t.Error("it was loaded again after ordinary work")
	}
	if load("XDG_CONFIG_HOME=/elsewhere") == second {
		t.Error("it outlasted a variable that it depends on")
	}
}
