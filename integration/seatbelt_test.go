//go:build darwin || standin

package integration

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
)

// These run on macOS, and on Linux by way of ./standin, so none needs confinement.

func TestSeatbeltProxyNeedsItsToken(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w, site := newWorld(t), serveHTTP(t, "127.0.0.1", nil)
	flags := allow("localhost:" + site.port)
	curl := "curl -fsS --noproxy '' http://localhost:" + site.port
	w.run(curl, flags...).ok().out("hello")
	w.run(curl+" -x $FTP_PROXY", flags...).ok().out("hello")
	w.run(curl+" -x ${HTTP_PROXY#*@}", flags...).fails().says("407")
	w.run(curl+" -x socks5h://${HTTP_PROXY#*@}", flags...).fails()
	w.run(curl).fails().says("blocked connect localhost:" + site.port)
	const token = "echo ${HTTP_PROXY%@*}"
	w.run(token).ok().lacks(w.run(token).ok().stdout)
}

func TestSeatbeltSSHHasTheToken(t *testing.T) {
	t.Parallel()
	need(t, "ssh")
	greetings := make(chan string, 1)
	port := serveTCP(t, "127.0.0.1", func(conn net.Conn) {
		line, _ := bufio.NewReader(conn).ReadString('\n')
		greetings <- line
	})
	w, code := newWorld(t), `eval "$GIT_SSH_COMMAND -F /dev/null -p `+port+` localhost"`
	w.run(code).fails().says("blocked connect localhost:" + port)
	w.run(code, allow("localhost:"+port)...).fails().lacks("blocked connect")
	if got := <-greetings; !strings.HasPrefix(got, "SSH-2.0") {
		t.Errorf("the server got %q", got)
	}
}

func TestSeatbeltJVMHasTheToken(t *testing.T) {
	t.Parallel()
	need(t, "java")
	w, site := newWorld(t), serveHTTP(t, "127.0.0.1", nil)
	// The JVM sends no name of this machine to a proxy unless it is told to.
	w.write("Get.java", `class Get { public static void main(String[] a) throws Exception {
		System.setProperty("http.nonProxyHosts", "");
		for (String url : a) try { new java.net.URL(url).openStream().transferTo(System.out); } catch (Exception e) { System.out.println(e); }
	} }`)
	w.run("java Get.java "+site.url+" https://other.test", allow("127.0.0.1:"+site.port)...).ok().
		out("hello").out("403 Forbidden").says("blocked connect other.test:443")
}

func TestSeatbeltMasks(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	w.env = append(w.env, "TOKEN=the-real-secret-value")
	got := make(chan string, 1)
	site := serveHTTP(t, "127.0.0.1", http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { got <- r.Header.Get("Authorization") }))
	settings := `{"sandbox": {"network": {"allowedDomains": ["localhost:` + site.port + `"], "tlsTerminate": {}},
		"credentials": {"allowPlaintextInject": true, "envVars": [{"name": "TOKEN", "mode": "mask", "injectHosts": ["localhost"]}]}}}`
	w.run(`env; grep -q CERTIFICATE "$SSL_CERT_FILE"; curl -fsS --noproxy '' -H "Authorization: Bearer $TOKEN" http://localhost:`+site.port,
		"--settings", settings).ok().out("TOKEN=").lacks("real-secret")
	if header := <-got; header != "Bearer the-real-secret-value" {
		t.Errorf("the server got %q", header)
	}
}

func TestSeatbeltLeavesNothing(t *testing.T) {
	t.Parallel()
	for _, killed := range []bool{false, true} {
		w := newWorld(t)
		must(t, os.RemoveAll(w.path(".git")))
		cmd := w.command(sbxPath, "run", "--deny-write", "later/keep", "--", "bash", "-ec",
			"test -d later; git init -q; : > .git/hooks/pre-push; set -m; sleep 300 & echo started; read line")
		stdin, err := cmd.StdinPipe()
		must(t, err)
		stdout, theirs, err := os.Pipe()
		must(t, err)
		defer stdout.Close()
		cmd.Stdout = theirs
		must(t, cmd.Start())
		theirs.Close()
		_, err = fmt.Fscanln(stdout, new(string))
		must(t, err)
		if killed {
			must(t, cmd.Process.Kill())
		} else {
			fmt.Fprintln(stdin)
		}
		_, err = io.ReadAll(stdout) // which ends when sleep, in a group of its own, has
		must(t, err)
		_ = cmd.Wait()
		eventually(t, "the hook is moved aside", func() bool { return w.exists(".git/hooks/pre-push.sbx-blocked") })
		eventually(t, "the run's files are gone", func() bool { return !strings.Contains(w.list("~/.local/state/sbx"), "files-") })
		if w.run("true").ok(); w.exists("later") {
			t.Errorf("killed %t: the directory made for the run is still there", killed)
		}
	}
}

func TestSeatbeltKeepsDescriptorsOut(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const open = `for n in 2 3 4 5 6 7 8 9; do (: >&$n) 2>/dev/null && printf $n; done; echo`
	w.sh("sh -c '" + open + "' 9>file").out("9")
	r := w.sh("sbx run -c '" + open + "' 9>file")
	r.want(r.stdout == "2\n", "only the standard streams")
}

// Not parallel: another test could take the freed port, or hold the listener across a fork.
func TestSeatbeltPublishedPortMustBeFree(t *testing.T) {
	l, port := listen(t, "127.0.0.1")
	w := newWorld(t)
	w.run("true", "--publish", port).exit(125).says("cannot publish port " + port)
	l.Close()
	w.run("true", "--publish", port).ok()
}

func TestSeatbeltSweepsANameThatCameWithItsParent(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.run("mkdir -p node_modules/x/hooks node_modules/x/workflows; mv node_modules/x .github").ok().says(".github/hooks aside")
	if w.exists(".github/hooks") || !w.exists(".github/workflows") {
		t.Errorf(".github holds %s", w.list(".github"))
	}
}
