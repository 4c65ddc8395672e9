package integration

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestSettingsAsPeopleSaveThem(t *testing.T) {
	const clean = "{\n\"permissions\": {\"deny\": [\"Read(café)\"]}\n}\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	must(t, err)
	w := newWorld(t)
	w.write("sub/café", "secret")
	w.write("sub/tea", "public")
	for _, text := range []string{clean, "\ufeff" + clean, utf16, strings.ReplaceAll(clean, "\n", " // note\r\n"), strings.Replace(clean, "]}", ",],},", 1)} {
		w.write(".claude/settings.json", text)
		w.run("cat sub/tea sub/café").fails().out("public").lacks("secret").says(deniedText())
	}
}

func TestHostileSettingsFiles(t *testing.T) {
	w := newWorld(t)
	refused := func(why string) {
		t.Helper()
		w.run("echo ran").exit(125).says(".sbx.json").says(why).lacks("ran\n").lacks("s3cret").lacks("\x1b")
		must(t, os.Remove(w.path(".sbx.json")))
	}
	w.write(".sbx.json", "{}"+strings.Repeat(" ", 4<<20))
	refused("larger than 4 MiB")
	w.write(".sbx.json", strings.Repeat("[", 4<<20))
	refused("levels deep")
	must(t, syscall.Mkfifo(w.path(".sbx.json"), 0o644))
	refused("not a regular file")
	must(t, os.Symlink(w.write("~/.vault-token", "s3cret"), w.path(".sbx.json")))
	refused("invalid JSON")

	w.write(".sbx.json", `{"sandbox": {"filesystem": {"allowWrite": ["/\u001b[2K"], "ask": [{"path": "a", "reason": "\u001b[2K"}]}}}`)
	w.run("echo ran").ok().out("ran").lacks("\x1b")
	w.sbx("config").ok().out(`\x1b[2K`).lacks("\x1b")
	w.sbx("why", "read", "a").exit(1).out(`\x1b[2K`).lacks("\x1b")
	w.sbx("trust").ok().out(`\x1b[2K`).lacks("\x1b")
}

func TestReadRuleStopsPython(t *testing.T) {
	need(t, "python3")
	w := newWorld(t)
	w.write("sub/.env", "secret")
	const script = `python3 -c 'print(open("sub/.env").read())'`
	w.run(script).ok().out("secret")
	w.write(".claude/settings.json", `{"permissions": {"deny": ["Read(.env)"]}}`)
	w.run(script).fails().says("PermissionError").lacks("secret")
}
