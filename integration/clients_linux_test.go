package integration

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestClientsThatIgnoreTheProxyVariables(t *testing.T) {
	t.Parallel()
	need(t, "node", "java", "python3", "musl-gcc")
	w := newWorld(t)
	site := serveHTTP(t, "allowed.test", nil)
	w.write("Get.java", `class Get { public static void main(String[] a) throws Exception {
		new java.net.URL(a[0]).openStream().transferTo(System.out); } }`)
	w.write("get.c", `
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>
int main(int argc, char **argv) {
	struct addrinfo *a, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_ADDRCONFIG, .ai_family = AF_INET};
	if (getaddrinfo("allowed.test", argv[1], &hints, &a)) return 1;
	int s = socket(a->ai_family, SOCK_STREAM, 0), n;
	if (connect(s, a->ai_addr, a->ai_addrlen)) return 1;
	dprintf(s, "GET / HTTP/1.0\r\n\r\n");
	for (char buf[512]; (n = read(s, buf, sizeof buf)) > 0;) write(1, buf, n);
}`)
	w.sh("musl-gcc -static -w -o musl get.c; cc -w -o glibc get.c; javac Get.java").ok()
	for _, client := range []string{
		`node -e 'fetch("` + site.url + `").then(r => r.text()).then(console.log)'`,
		"java Get " + site.url,
		"./musl " + site.port,
		"./glibc " + site.port,
		"$HELPER helper fetch " + site.url,
	} {
		if !w.hasRedirect() {
			// The JVM is pointed at the proxy instead.
			r := w.run(client, allow("allowed.test")...)
			r.want((r.code == 0) == strings.HasPrefix(client, "java"), "only the JVM to get through")
			continue
		}
		w.run(client, allow("allowed.test")...).ok().out("hello from allowed.test")
		w.run(client, allow("other.test")...).fails().says("blocked resolve allowed.test")
	}
	if w.hasRedirect() { // musl looks names up only by UDP
		t.Cleanup(func() { w.sbx("stop", "--all") })
		w.run("./musl "+site.port, append(allow("allowed.test"), "--keep", "open")...).ok().out("hello from allowed.test")
		w.run("./musl "+site.port, append(allow("other.test"), "--keep", "closed")...).fails().says("blocked resolve allowed.test")
	}
}

func TestHTTPXAndGRPC(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if w.sh("python3 -c 'import httpx, grpc'").code != 0 {
		skip(t, "Python's httpx and grpc are not installed")
	}
	site := w.serveHTTPS("allowed.test", nil)
	w.run(`python3 -c 'import httpx; print(httpx.get("`+site.url+`").text)'`, allow("allowed.test")...).ok().out("hello")

	// Each message waits for the answer to the last, so any buffering would stall it.
	address := "allowed.test:" + freePort(t, "allowed.test")
	w.write("echo.py", `
import concurrent.futures, grpc, queue, sys
if sys.argv[1] == "serve":
    server = grpc.server(concurrent.futures.ThreadPoolExecutor())
    echo = grpc.stream_stream_rpc_method_handler(lambda requests, _: (r.upper() for r in requests))
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("t", {"Echo": echo})])
    server.add_insecure_port(sys.argv[2].replace("allowed.test", "192.0.2.10"))
    server.start()
    print("ready", flush=True)
    sys.stdin.read()
else:
    outbox = queue.Queue()
    answers = grpc.insecure_channel(sys.argv[2]).stream_stream("/t/Echo")(iter(outbox.get, None))
    try:
        for word in b"one", b"two":
            outbox.put(word)
            print(next(answers).decode())
    finally:
        outbox.put(None)
    list(answers)
`)
	defer w.startCommand(w.command("python3", "echo.py", "serve", address)).finish()
	w.run("python3 echo.py call "+address, allow("allowed.test")...).ok().out("ONE\nTWO")
	w.run("python3 echo.py call "+address, allow("other.test")...).fails().says("blocked connect " + address)
}

func TestStreamsAndWebSocketsPassUnbuffered(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	site := serveHTTP(t, "allowed.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") == "websocket" {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n\x81\x07\nready\n")
			_, _ = conn.Read(make([]byte, 1))
			return
		}
		fmt.Fprintln(w, "ready")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	// Neither answer ever ends, so the first line can only arrive unbuffered.
	for _, way := range ways {
		for _, upgrade := range []string{"", "-H 'Upgrade: websocket' -H 'Connection: Upgrade'"} {
			w.run("curl -sN "+way+" "+upgrade+" "+site.url+" > got & until grep -qa ready got; do sleep 0.01; done; rm got", allow("allowed.test")...).ok()
		}
	}
}

func TestNPMInstallOverHTTPS(t *testing.T) {
	t.Parallel()
	need(t, "npm")
	w := newWorld(t)
	w.write("~/registry/package/package.json", `{"name": "dep", "version": "1.0.0"}`)
	w.write("package.json", `{"name": "project"}`)
	w.sh("cd ~/registry; tar czf dep.tgz package").ok()
	registry := w.serveHTTPS("allowed.test", http.FileServer(http.Dir(w.path("~/registry"))))
	w.write("~/registry/dep", `{"name": "dep", "dist-tags": {"latest": "1.0.0"},
		"versions": {"1.0.0": {"name": "dep", "version": "1.0.0", "dist": {"tarball": "`+registry.url+`/dep.tgz"}}}}`)
	install := "npm install --cafile ~/ca.pem --fetch-retries 0 --registry " + registry.url + " dep"
	w.run(install).fails().says("blocked connect allowed.test")
	w.run(install+"; cat node_modules/dep/package.json", allow("allowed.test")...).ok().out(`"version": "1.0.0"`)
}

func (w *world) awaitServer(address string) {
	eventually(w.t, address+" listens", func() bool {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			conn.Close()
		}
		return err == nil
	})
}

func TestGitOverSSH(t *testing.T) {
	t.Parallel()
	need(t, "sshd", "ssh", "ssh-keygen")
	w := newWorld(t)
	port := freePort(t, "allowed.test")
	w.sh(`git commit -q --allow-empty -m first; cd ~; ssh-keygen -qt ed25519 -N '' -f host; ssh-keygen -qt ed25519 -N '' -f key`).ok()
	w.write("~/sshd_config", fmt.Sprintf("ListenAddress 192.0.2.10:%s\nHostKey %s\nAuthorizedKeysFile %s\nStrictModes no\nPidFile none\n",
		port, w.path("~/host"), w.path("~/key.pub")))
	// As root it wants a directory in /run, which it gets in a mount namespace of its own.
	server := "exec $(command -v sshd) -De -f ~/sshd_config"
	if os.Getuid() == 0 && !host.bare { // a container has it already
		server = `exec unshare -m sh -c 'mount -t tmpfs tmpfs /run; mkdir -m 755 /run/sshd; ` + server + `'`
	}
	must(t, w.command("sh", "-c", server).Start())
	w.awaitServer("allowed.test:" + port)

	w.write("~/known", "[allowed.test]:"+port+" "+w.read("~/host.pub"))
	w.env = append(w.env, "GIT_SSH_COMMAND=ssh -o BatchMode=yes -i "+w.path("~/key")+" -o UserKnownHostsFile="+w.path("~/known"))
	list := "git ls-remote ssh://allowed.test:" + port + w.project
	w.run(list, allow("allowed.test")...).ok().out("refs/heads/main")
	w.run(list, allow("allowed.test:443")...).fails().says("blocked connect allowed.test:" + port)
}

func TestPostgreSQL(t *testing.T) {
	t.Parallel()
	need(t, "psql")
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(servers) == 0 {
		skip(t, "PostgreSQL is not installed")
	}
	w := newWorld(t)
	port := freePort(t, "allowed.test")
	data, err := os.MkdirTemp("", "")
	must(t, err)
	t.Cleanup(func() { removeAll(data) })
	as := ""
	if os.Getuid() == 0 { // which PostgreSQL refuses to be
		as = "setpriv --reuid nobody --regid 65534 --clear-groups "
		must(t, os.Chown(data, 65534, 65534))
	}
	bin := as + filepath.Dir(servers[0])
	w.sh("cd /; " + bin + "/initdb --no-sync -A trust -U me " + data + "; echo 'host all all all trust' >> " + data + "/pg_hba.conf").ok()
	w.sh("cd /; " + bin + "/pg_ctl -w -l " + data + "/log -D " + data + " -o '-h 192.0.2.10,127.0.0.1 -p " + port + " -k " + data + "' start").ok()
	defer w.sh("cd /; " + bin + "/pg_ctl -m immediate -D " + data + " stop")

	query := "psql -At -U me -p " + port + " -c 'select 6 * 7' postgres -h "
	names := []string{"localhost"}
	if w.hasRedirect() {
		names = append(names, "allowed.test")
	}
	for _, host := range names {
		r := w.run(query+host, allow(host+":"+port)...).ok()
		r.want(strings.TrimSpace(r.stdout) == "42", "42")
		w.run(query+host, allow(host+":1")...).fails()
	}
}
