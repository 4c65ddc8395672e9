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
