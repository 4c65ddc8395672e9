package integration

import (
	"encoding/json"
	"slices"
	"testing"
)

const realToken = "ghp_R3alS3cretValue0123456789abcdefghijk"

func TestDoctorFindsSecrets(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.env = append(w.env, "GH="+realToken, "DB=postgres://me:hunter22@db/x", "MY_PASSWORD=hunter22", "TOKENIZERS_PARALLELISM=false", "SSH_KEY="+w.home)
	for _, name := range []string{"~/.npmrc", "~/.netrc", "app/[id]/.env", ".env.example", "node_modules/x/.env"} {
		w.write(name, "_authToken=hunter22hunter22\n")
	}
	w.write(".npmrc", "_authToken=${NPM_TOKEN}\n")
	for _, name := range []string{"~/.corprc", "docs/credentials.md", "secrets.go", "testdata/.env"} {
		w.write(name, "token=hunter22hunter22\n")
	}
	w.write("db/.env", "POSTGRES_PASSWORD=postgres\nMAX_TOKENS=4096\n")
	w.sbx("doctor", "--pass-env", "DB", "--allow-read", "~/.npmrc").ok().out(`DB, by --pass-env`).out("~/.npmrc\n").lacks("MY_PASSWORD")
	var report struct {
		Checks []struct{ Status, Detail, Fix string }
	}
	must(t, json.Unmarshal([]byte(w.sbx("doctor", "--json").ok().lacks(realToken).lacks("hunter22").stdout), &report))
	var exposed []string
	for _, c := range report.Checks {
		if c.Status == "exposed" && c.Fix == "" {
			exposed = append(exposed, c.Detail)
		}
	}
	if want := []string{"~/.corprc", w.path("app/[id]/.env")}; !slices.Equal(exposed, want) {
		t.Errorf("found %q, want %q", exposed, want)
	}
	fix := report.Checks[len(report.Checks)-1].Fix
	w.sbx("doctor", "--settings", fix).ok().out("none found").lacks("exposed")
	w.run("env; cat ~/.npmrc ~/.corprc app/*/.env || true", "--settings", fix).ok().out("TOKENIZERS").lacks(realToken).lacks("hunter22")
}
