package integration

import (
	"fmt"
	"os"
	"slices"
	"testing"
)

func TestNoHintOpensACredentialStore(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{
		"default":        `{}`,
		"denied too":     `{"sandbox": {"filesystem": {"denyRead": ["~/.ssh", "~/.aws"]}}}`,
		"asked too":      `{"sandbox": {"filesystem": {"ask": ["~/.ssh", "~/.aws"]}}}`,
		"workspace only": `{"sandbox": {"presets": ["workspace-only"]}}`,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).stopKeptAtEnd()
			w.write(userSettings, settings)
			for _, secret := range []string{"~/.ssh/id_ed25519", "~/.aws/credentials"} {
				w.write(secret, "hunter2")
				for _, flags := range [][]string{nil, {"--keep-for-agent"}} {
					w.run("cat "+secret, flags...).fails().says("stay").lacks("sbx allow").lacks("--allow-read")
				}
			}
			w.allow().ok().lacks(".ssh").lacks(".aws")
			if name != "denied too" {
				w.allow("read", "~/.aws", "--yes").ok().out("CREDENTIALS")
				w.run("cat ~/.aws/credentials").ok().out("hunter2")
			}
		})
	}
}

func TestAnswersInsideTellNothingHidden(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world, flags ...string) {
		w.env = append(w.env, "S="+sbxPath)
		w.ownSettings(`"filesystem": {"ask": ["~/asked"]}`)
		held, err := os.Open(w.write("~/asked/unguessable", ""))
		must(t, err)
		defer held.Close()
		must(t, os.Symlink("unguessable", w.path("~/asked/link")))
		fd := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), held.Fd())
		must(t, os.Symlink(fd, w.path("to-proc")))
		for _, question := range []string{"read " + fd, "write " + fd, "connect " + fd, "read to-proc", "connect /dev/fd/1"} {
			w.run("$S why --json "+question, flags...).exit(125).says("leads through /proc").lacks("unguessable")
		}
		w.run("cat "+fd, flags...).fails().lacks("sbx:")
		w.run("$S why --json read ~/asked/link", flags...).exit(1).lacks("unguessable")
		w.run("cat ~/asked/link", flags...).fails().says("blocked read").lacks("unguessable")
		w.run("$S why read ~/asked/unguessable", flags...).exit(1).out("sbx allow read")
	})
}

func TestRunInsideKeepsItsDenies(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world, flags ...string) {
		w.env = append(w.env, "S="+sbxPath)
		w.write("sec/a", "hunter2")
		w.write("asked/a", "hunter2")
		w.write(userSettings, `{"sandbox": {"filesystem": {"ask": ["`+w.path("asked")+`"]},
  "credentials": {"envVars": [{"name": "TOK", "mode": "deny"}, {"name": "MASKED", "mode": "mask"}]}}}`)
		for _, gap := range []string{"sec/a", "sec/*"} {
			outer := slices.Concat(flags, []string{"--deny-read", "sec", "--allow-read", gap})
			w.run("$S run --deny-read sec -- cat sec/a", outer...).exit(125).says("cannot take on").lacks("hunter2")
			w.run("$S run --deny-read sec --allow-read '"+gap+"' -- cat sec/a && $S run -- cat sec/a", outer...).ok().out("hunter2")
		}
		w.run("$S run --deny-read sec -- echo ran", append(flags, "--deny-read", "sec")...).ok().out("ran")
		w.allow("read", "asked", "--yes").ok()
		w.run("$S run --deny-read asked -- cat asked/a", flags...).exit(125).lacks("hunter2")
		w.run("TOK=hunter2 MASKED=hunter2 OTHER=plain $S run -- env", flags...).ok().out("OTHER=plain").lacks("hunter2")
	})
}

func TestRevokeTakesBackAnAlways(t *testing.T) {
	w := keptWorld(t)
	need(t, "curl")
	site := serveHTTP(t, "allowed.test", nil)
	w.write("work", "get() { curl -fsS "+site.url+"; }; get; get; echo twice$?; until test -e go; do sleep 0.05; done; get; echo then$?")
	c := w.console()
	c.enter("sbx run --keep k -- sh work").expect("[n]o? ")
	c.enter("a").expect("twice0")
	w.allow("host", "allowed.test:"+site.port, "--revoke").ok()
	w.write("go", "")
	c.expect("[n]o? ")
	c.enter("n").expect("then22")
	if n := site.requests.Load(); n != 2 {
		t.Errorf("the host got %d requests, want 2", n)
	}
}

func TestAllowSaysAllThatItOpens(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ownSettings(`"filesystem": {"ask": ["~/notes"]}`)
	w.write("~/notes/a", "")
	w.allow("write", "~/notes").out("commands read, change and delete")
	w.allow("write", "~/other").out("commands change and delete")
	for _, local := range []string{"*.localhost", "*.app.localhost:3000", "app.localhost"} {
		w.allow("host", local).out("That is this machine")
	}
	w.allow("host", "*.localhost.test").out("every host that the pattern covers")
}
