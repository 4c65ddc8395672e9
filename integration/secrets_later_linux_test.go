package integration

import (
	"net/http"
	"strings"
	"testing"
)

func TestAKeptSandboxMakesCertificatesOnlyOnceATokenCanBeUsed(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t).stopKeptAtEnd()
	site := w.serveHTTPS("allowed.test", http.HandlerFunc(spotToken))
	w.env = append(w.env, "GH_TOKEN="+realToken, "GH_HOST=allowed.test:"+site.port)
	w.write("~/.config/sbx/settings.json", "{}")
	first := w.run("sleep 600 >/dev/null 2>&1 & echo $!; ls /dev/.sbx/files 2>/dev/null || :", "--keep", "k").ok()
	if host.capable {
		first.lacks("ca-bundle")
	}
	w.write("~/.config/sbx/settings.json", `{"sandbox": {"network": {"allowedDomains": ["allowed.test"]}}}`)
	for range 2 {
		w.run("kill -0 "+strings.Fields(first.stdout)[0]+`; ! touch "$SSL_CERT_FILE"; TOKEN=$GH_TOKEN; `+sendToken+site.url, "--keep", "k").ok().out("header=true").lacks(realToken)
	}
}
