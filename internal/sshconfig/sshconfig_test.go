package sshconfig_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sbx/internal/sshconfig"
)

func homeWith(t *testing.T, files map[string]string) string {
	t.Helper()
	home := t.TempDir()
	for name, content := range files {
		path := filepath.Join(home, ".ssh", name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(strings.ReplaceAll(content, "HOME", home)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return home
}

func copyAll(string) sshconfig.Access { return sshconfig.Copy }

func TestSSHReadsTheCopyAsTheOriginal(t *testing.T) {
	const config = `# the password is hunter2
Include HOME/.ssh/conf.d/*
Compression yes
Host work "w 2" # hunter2
	HostName=git.example
	Port = 2222
	IdentityFile "/keys/my key"
	SetEnv TOKEN=hunter2
	RemoteCommand login hunter2
HOST *.corp !old.corp
	Include HOME/.ssh/corp
	User after
Match originalhost old.corp user root
	ProxyCommand ssh -q -W %h:%p bastion
Host *
	user 'every body'
	Port 23`
	for name, ending := range map[string]string{"LF": "\n", "CRLF": "\r\n"} {
		home := homeWith(t, map[string]string{
			"config":        strings.ReplaceAll(config, "\n", ending),
			"conf.d/a":      "Host a\nHostName a.example\nProxyJump me@work:22\n",
			"conf.d/.a.swp": "Port 1\n",
			"corp":          "Port 24\nHost db.* a\nUser db\nMatch all\nHostKeyAlias corp\n",
		})
		text := sshconfig.Read(home, copyAll).Text
		if strings.Contains(text, "hunter2") {
			t.Errorf("the copy has a secret:\n%s", text)
		}
		if err := os.WriteFile(home+"/copy", []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		settings := func(file, host string) string {
			out, err := exec.Command("ssh", "-GTF", file, host).CombinedOutput()
			if err != nil {
				t.Fatalf("ssh: %v\n%s\n%s", err, out, text)
			}
			return regexp.MustCompile(`(?m)^.*hunter2\n`).ReplaceAllString(string(out), "")
		}
		for _, host := range []string{"work", "a", "db.corp", "db.other", "x.corp", "old.corp", "root@old.corp", "other"} {
			if got, want := settings(home+"/copy", host), settings(home+"/.ssh/config", host); got != want {
				t.Errorf("%s, %s: from the copy\n%s\ngot\n%s\nwant\n%s", name, host, text, got, want)
			}
		}
	}
}

func TestWhatTheCopyLeavesOut(t *testing.T) {
	home := homeWith(t, map[string]string{
		"config": "Include hidden planted config\nMatch exec \"check hunter2\"\nUser never\n" +
			"Host a\nProxyCommand connect --password hunter2\nIdentityAgent ~/agent\nIdentityFile %d/key\nUserKnownHostsFile /a ~/b\n",
		"hidden":  "User never\n",
		"planted": "User never\nUserKnownHostsFile /planted\n",
	})
	c := sshconfig.Read(home, func(path string) sshconfig.Access {
		return map[string]sshconfig.Access{"hidden": sshconfig.Omit, "planted": sshconfig.Refer}[filepath.Base(path)]
	})
	if regexp.MustCompile("never|hunter2|hidden|agent").MatchString(c.Text) || !strings.Contains(c.Text, "Include "+home+"/.ssh/planted\n") {
		t.Errorf("the copy is\n%s", c.Text)
	}
	if got, want := slices.Concat(c.IdentityAgents, c.IdentityFiles, c.KnownHosts), []string{home + "/agent", home + "/key", "/a", home + "/b"}; !slices.Equal(got, want) {
		t.Errorf("paths: got %q, want %q", got, want)
	}
}
