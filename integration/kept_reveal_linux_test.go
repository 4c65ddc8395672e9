package integration

import (
	"strconv"
	"strings"
	"testing"
)

func TestKeptServerStaysInReachOfANewRead(t *testing.T) {
	for name, tt := range map[string]struct {
		// denied hold throughout. opened become allowRead entries, one after the other, and each shows the file of the same place in shown.
		denied, opened, shown, closed []string
	}{
		"a store":             {opened: []string{"~/.aws"}, shown: []string{"~/.aws/config"}, closed: []string{"~/.gnupg/key"}},
		"files in a store":    {opened: []string{"~/.aws/config", "~/.aws/sso/cache"}, shown: []string{"~/.aws/config", "~/.aws/sso/cache/x"}, closed: []string{"~/.aws/credentials", "~/.aws/sso/key"}},
		"a store in a mirror": {opened: []string{"~/.config/gcloud"}, shown: []string{"~/.config/gcloud/x"}, closed: []string{"~/.aws/config"}},
		"in the workspace":    {denied: []string{"private"}, opened: []string{"private/a", "private/b"}, shown: []string{"private/a/x", "private/b"}, closed: []string{"private/c"}},
		"in a hidden home":    {denied: []string{"~/"}, opened: []string{"~/notes", "~/docs/a"}, shown: []string{"~/notes/x", "~/docs/a"}, closed: []string{"~/docs/b"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := keptWorld(t)
			list := func(names []string) string {
				var paths []string
				for _, name := range names {
					paths = append(paths, strconv.Quote(w.path(name)))
				}
				return "[" + strings.Join(paths, ", ") + "]"
			}
			allow := func(n int) {
				w.ownSettings(`"filesystem": {"denyRead": ` + list(tt.denied) + `, "allowRead": ` + list(tt.opened[:n]) + `}`)
			}
			for _, file := range tt.shown {
				w.write(file, "shown")
			}
			for _, file := range tt.closed {
				w.write(file, "hunter2")
			}
			allow(0)
			pid := w.background(w.sleeper())
			for i, file := range tt.shown {
				w.kept("cat " + file).fails().lacks("shown")
				allow(i + 1)
				r := w.kept("cat " + strings.Join(tt.shown[:i+1], " ")).ok().out(strings.Repeat("shown", i+1))
				if host.gate && host.capable {
					r.quiet()
					w.kept("kill -0 " + pid).quiet()
				}
				w.kept("cat " + strings.Join(tt.closed, " ")).fails().lacks("hunter2")
				// It is as writable as in a sandbox that was built that way.
				write := "echo -n >> " + file + " && echo written; true"
				r = w.kept(write).ok()
				r.want(r.stdout == w.run(write).ok().stdout, "what a new sandbox does")
			}
			allow(0)
			w.kept("cat " + tt.shown[0]).fails().lacks("shown").says("ended `perl")
		})
	}
}

func TestKeptNewReadOpensNothingBeneathThatIsHidden(t *testing.T) {
	w := keptWorld(t)
	w.write("~/.aws/config", "region")
	w.write("~/.aws/credentials", "hunter2")
	w.ownSettings(`"filesystem": {"denyRead": ["~/.aws/credentials"]}`)
	w.background("while [ ! -e stop ]; do cat ~/.aws/credentials || :; done > seen 2>/dev/null; touch stopped")
	w.ownSettings(`"filesystem": {"denyRead": ["~/.aws/credentials"], "allowRead": ["~/.aws"]}`)
	w.kept("cat ~/.aws/config ~/.aws/credentials").fails().out("region").lacks("hunter2")
	w.kept("touch stop; until [ -e stopped ]; do sleep 0.01; done; cat seen").ok().lacks("hunter2")
}

func TestKeptDenyThatIsTakenBack(t *testing.T) {
	w := keptWorld(t)
	w.write("secret", "one")
	w.write("~/private/secret", "two")
	w.ownSettings(`"filesystem": {"denyRead": ["` + w.path("secret") + `", "~/private"]}`)
	pid := w.background(w.sleeper())
	w.kept("cat secret || cat ~/private/secret").fails()
	w.ownSettings(``)
	w.kept("cat secret ~/private/secret && echo more >> secret").ok().out("onetwo")
	w.kept("echo more >> ~/private/secret").fails()
	if host.gate && host.capable {
		w.kept("kill " + pid).quiet()
		w.awaitSleepers(0)
	}
}
