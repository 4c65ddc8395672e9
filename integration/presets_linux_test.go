package integration

import (
	"archive/zip"
	"bytes"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
)

// registries stands in for every public host, behind a company proxy of its own. It returns the requests that arrived.
func (w *world) registries(handler http.HandlerFunc) (seen func() string) {
	var mu sync.Mutex
	var requests []string
	site := w.serveHTTPS("127.0.0.1", http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		mu.Lock()
		requests = append(requests, r.Method+" "+r.Host+r.URL.Path)
		mu.Unlock()
		body, _ := io.ReadAll(r.Body) // all of it, or HTTP/2 resets the stream
		r.Body = io.NopCloser(bytes.NewReader(body))
		handler(out, r)
	}))
	proxy := serveHTTP(w.t, "127.0.0.1", http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		server, err := net.Dial("tcp", "127.0.0.1:"+site.port)
		if err != nil {
			return
		}
		defer server.Close()
		client, _, _ := http.NewResponseController(out).Hijack()
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(server, client); server.Close() }()
		_, _ = io.Copy(client, server)
	}))
	// Most users have neither, and they would outrank what a preset sets.
	w.env = slices.DeleteFunc(w.env, func(pair string) bool {
		return strings.HasPrefix(pair, "GIT_SSL_CAINFO=") || strings.HasPrefix(pair, "CURL_CA_BUNDLE=")
	})
	w.env = append(w.env, "HTTPS_PROXY="+proxy.url)
	return func() string {
		mu.Lock()
		defer mu.Unlock()
		return strings.Join(requests, "\n")
	}
}

func TestGoPresetFollowsRedirects(t *testing.T) {
	t.Parallel()
	need(t, "go", "curl")
	w := newWorld(t)
	const goMod = "module example.com/large\n"
	var archive bytes.Buffer
	z := zip.NewWriter(&archive)
	f, _ := z.Create("example.com/large@v1.0.0/go.mod")
	_, _ = io.WriteString(f, goMod)
	must(t, z.Close())
	seen := w.registries(func(out http.ResponseWriter, r *http.Request) {
		switch {
		case r.Host == "storage.googleapis.com":
			_, _ = out.Write(archive.Bytes())
		case strings.HasSuffix(r.URL.Path, ".zip"):
			http.Redirect(out, r, "https://storage.googleapis.com/proxy-golang-org-prod/1f-example.com:large-v1.0.0.zip?Signature=a%2Fb", http.StatusFound)
		case strings.HasSuffix(r.URL.Path, ".mod"):
			_, _ = io.WriteString(out, goMod)
		default:
			_, _ = io.WriteString(out, `{"Version": "v1.0.0"}`)
		}
	})
	w.env = append(w.env, "GOPROXY=https://proxy.golang.org", "GOSUMDB=off", "GOFLAGS=-modcacherw")
	const download = "go mod download example.com/large@v1.0.0"
	w.run(download).fails().says("or all that its tool needs with --preset go")
	w.run(download, "--allow-host", "proxy.golang.org").fails().says("blocked connect storage.googleapis.com:443")
	if w.hasGate() {
		w.sbx("learn", "--", "sh", "-c", download).fails().out(`"go"`).lacks("allowedDomains\"")
	}
	w.run(download, "--preset", "go").ok().lacks("sbx:")

	const upload = "curl -fsS -o /dev/null -d secret https://storage.googleapis.com/proxy-golang-org-prod/x"
	w.run(upload, "--preset", "go").fails().says("blocked request POST").says("--allow-host storage.googleapis.com")
	w.run("curl -fsS https://storage.googleapis.com/theirs/secret", "--preset", "go").fails().says("blocked request GET")
	w.run("curl -fsS --path-as-is https://storage.googleapis.com/proxy-golang-org-prod/../theirs/secret", "--preset", "go").fails()
	if got := seen(); strings.Contains(got, "POST") || strings.Contains(got, "theirs") {
		t.Errorf("the servers got:\n%s", got)
	}
	// The preset takes nothing from an entry for the whole host.
	w.run(upload, "--preset", "go", "--allow-host", "storage.googleapis.com").ok()
	w.run(`echo "$NODE_EXTRA_CA_CERTS"`, "--preset", "go").ok().out(w.path("~/ca.pem")) // other tools keep their own roots
}

func TestJavaPresetFollowsRedirects(t *testing.T) {
	t.Parallel()
	need(t, "java", "git")
	w := newWorld(t)
	seen := w.registries(func(out http.ResponseWriter, r *http.Request) {
		if next := map[string]string{
			"services.gradle.org": "github.com/gradle/gradle-distributions/releases/download/v9.0.0/gradle-9.0.0-bin.zip",
			"github.com":          "release-assets.githubusercontent.com/github-production-release-asset/696192900/1f?sig=a%2Fb",
		}[r.Host]; next != "" {
			http.Redirect(out, r, "https://"+next, http.StatusTemporaryRedirect)
		} else {
			_, _ = io.WriteString(out, "the distribution")
		}
	})
	// Gradle's wrapper downloads in this way, and its script passes on $GRADLE_OPTS in this way.
	w.write("Wrapper.java", `class Wrapper { public static void main(String[] a) throws Exception { new java.net.URL(a[0]).openStream().transferTo(System.out); } }`)
	w.run(`eval "java $GRADLE_OPTS Wrapper.java https://services.gradle.org/distributions/gradle-9.0.0-bin.zip"`, "--preset", "java").
		ok().out("the distribution").lacks("sbx:").lacks("OPTIONS: -Djavax")
	w.run("git ls-remote https://github.com/theirs/repo", "--preset", "java").fails().says("--allow-host github.com")
	if got := seen(); strings.Contains(got, "theirs") {
		t.Errorf("the servers got:\n%s", got)
	}
	w.sbx("why", "write", "https://github.com/me/repo", "--preset", "java").exit(1)
	w.sbx("why", "write", "https://github.com/me/repo", "--preset", "java,github").ok()
}
