package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRealClaudeCodeKeepsItsServers(t *testing.T) {
	t.Parallel()
	need(t, "node", "psql", "curl")
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	vite := filepath.Join(os.Getenv("SBX_TEST_NODE_MODULES"), "vite", "bin", "vite.js")
	if _, err := os.Stat(vite); err != nil || len(servers) == 0 {
		skip(t, "it needs PostgreSQL, and Vite in $SBX_TEST_NODE_MODULES")
	}
	w := newWorld(t)
	w.write("index.html", "<h1>made with vite</h1>")
	w.sbx("hook", "install", "claude").ok()
	postgres, wait := filepath.Dir(servers[0]), "until curl -fs localhost:%s; do sleep 0.1; done"
	steps := []step{
		bashStep("node " + vite + " " + w.project + " > vite.log 2>&1 & echo $! > vite.pid"),
		{"Bash", map[string]any{"command": "node " + vite + " " + w.project + " --port 5200 & until [ -e enough ]; do sleep 0.1; done", "run_in_background": true}},
		bashStep(strings.Replace(wait, "%s", "5173", 1)),
		bashStep(strings.Replace(wait, "%s", "5200", 1)),
		bashStep("kill $(cat vite.pid); while curl -fso /dev/null localhost:5173; do sleep 0.1; done; echo gone; curl -fs localhost:5200 && touch enough"),
	}
	want := []string{"", "", "made with vite", "made with vite", `gone\n`}
	if os.Getuid() != 0 { // which PostgreSQL refuses to be
		socketDir, server := "$TMPDIR", "$TMPDIR"
		if !host.sockets {
			socketDir, server = "''", "localhost"
		}
		steps = append(steps,
			bashStep(postgres+"/initdb --no-sync -A trust -U me data && "+postgres+"/pg_ctl -D "+w.path("data")+" -o \"-k "+socketDir+"\" -l pg.log start"),
			bashStep("psql -At -U me -h localhost -c 'create table t as select 6 * 7' postgres"),
			bashStep("psql -At -U me -h "+server+" -c 'select * from t' postgres"))
		want = append(want, map[bool]string{false: "sbx allow publish 5432", true: "port 5432 is listening"}[differs(t)], "SELECT 1", "42")
	}
	m := &model{t: t, steps: steps}
	w.driveClaude(m, "--permission-mode", "default", "--allowedTools", "Bash")
	for i := range want {
		m.told(i, want[i])
	}
	if note := m.firstRequest(); !strings.Contains(note, "sbx sandbox") || !strings.Contains(note, "Writable: "+w.project) {
		t.Error("the model was not told about the sandbox")
	}
	eventually(t, "nothing is left", func() bool { return len(marked(w.project)) == 0 && len(w.ps()) == 0 })
	eventually(t, "the keeper has tidied up", func() bool { return w.list("~/.local/state/sbx/runs") == "" })
}
