package integration

import (
	"strings"
	"testing"
)

func TestWhoChoosesTheBackEnd(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	const landlock, bubblewrap = `{"sandbox": {"backend": "landlock"}}`, `{"sandbox": {"backend": "bubblewrap"}}`
	uses := func(name string, flags ...string) {
		t.Helper()
		r := w.sbx(append([]string{"profile"}, flags...)...).ok()
		r.want(strings.Contains(r.stdout+r.stderr, "# back end: "+name), name)
	}
	own := map[bool]string{true: "landlock", false: "bubblewrap"}[host.bare]
	uses(own)
	w.write(".sbx.json", map[bool]string{true: bubblewrap, false: landlock}[host.bare])
	w.sbx("trust")
	uses(own)
	uses("landlock", "--backend", "landlock")
	w.run("test ! -e /dev/.sbx", "--backend", "landlock").ok()
	w.run("touch ran", "--backend", "chroot").exit(125).says("auto, bubblewrap or landlock")

	w.write("~/.config/sbx/settings.json", landlock)
	uses("landlock")
	uses(own, "--backend", "auto")
	w.write("~/managed/managed-settings.json", bubblewrap)
	uses("bubblewrap")
	w.run("touch ran", "--backend", "landlock").exit(125).says("managed settings forbid it")
	w.write("~/managed/managed-settings.json", landlock)
	w.run("touch ran", "--backend", "bubblewrap").exit(125).says("managed settings forbid it")
	if w.run("true").ok(); w.exists("ran") {
		t.Error("the command ran")
	}
}

// BenchmarkLandlock compares the two back ends.
func BenchmarkLandlock(b *testing.B) {
	w := newWorld(b)
	w.sh(`mkdir ~/bin; ln -s /bin/true ~/bin; mkdir files; cd files; seq 20000 | xargs touch`).ok()
	b.Run("start", func(b *testing.B) {
		compare(b, 200, []subject{{"bwrap", bareBwrap}, {"bubblewrap", sbxRun()}, {"landlock", sbxRun()}}, func(s subject) float64 {
			cmd := w.under(s, "true")
			if s.name == "landlock" { // for want of bubblewrap
				cmd.Env = append(cmd.Env, "PATH="+w.path("~/bin"))
			}
			return w.seconds(cmd)
		})
	})
	for name, code := range map[string]string{
		"20000-reads": "cd files; cat *", "python-imports": "for i in 1 2 3 4 5; do python3 -c 'import asyncio, json, unittest'; done",
	} {
		b.Run(name, func(b *testing.B) {
			compare(b, 5, []subject{{name: "native"}, {"bubblewrap", sbxRun()}, {"landlock", sbxRun("--backend", "landlock")}}, func(s subject) float64 {
				return w.seconds(w.under(s, "sh", "-c", code))
			})
		})
	}
}
