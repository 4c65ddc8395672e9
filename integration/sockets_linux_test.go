package integration

import "testing"

// Landlock judges these from ABI 9, and init before it. Each host must give the same answers.
func TestUnixSocketsByGlob(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("mkdir -p d/a/b d/dir.sock 'e/{x}' other; ln -s ../other d/link; ln -s ../other/s.sock d/link.sock").ok()
	listed := []string{"d/s.sock", "d/a/s.sock", "d/a/b/s.sock", "d/dir.sock/s", `e/{x}/\s`}
	for _, name := range append(listed, "d/a/b/s.txt", "other/s.sock") {
		serveUnix(t, w.path(name))
	}
	flags := sandboxSetting(`"network": {"allowUnixSockets": ["` + w.project + `/d/**/*.sock", "` + w.project + `/e/*/\\?"]}`)
	for _, name := range listed {
		if r := w.run("$HELPER helper unix '"+name+"'", flags...); host.sockets {
			r.ok().out("the host's server")
		} else {
			r.fails()
		}
	}
	for _, name := range []string{"d/a/b/s.txt", "other/s.sock", "d/link/s.sock", "d/link.sock"} {
		w.sh("$HELPER helper unix " + name).ok()
		w.run("$HELPER helper unix "+name, flags...).fails()
	}
}

func TestAListedSocketsServerMayStartAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t).stopKeptAtEnd()
	if !w.hasGate() {
		return
	}
	w.sh("mkdir ../run").ok()
	flags := append(sandboxSetting(`"network": {"allowUnixSockets": ["`+w.path("../run/db.sock")+`"]}`), keep...)
	w.run("sleep 600 > /dev/null 2>&1 &", flags...).ok()
	for range 2 {
		w.sh("rm -f ../run/*").ok()
		serveUnix(t, w.path("../run/db.sock"))
		serveUnix(t, w.path("../run/other.sock"))
		w.run("$HELPER helper unix ../run/db.sock", flags...).quiet().out("the host's server")
		w.run("$HELPER helper unix ../run/other.sock", flags...).fails()
	}
}
