package integration

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Every benchmark measures its subjects in turn, round after round, and reports ratios of medians.

var bareBwrap = strings.Fields("bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc")

// A subject is a way to run a command: the words that go before it.
type subject struct {
	name   string
	prefix []string
}

func sbxRun(flags ...string) []string {
	return slices.Concat([]string{sbxPath, "run", "--allow-host", "allowed.test"}, flags, []string{"--"})
}

// rivals are the other sandboxes that are installed, with the same one host allowed if they can.
func (w *world) rivals() (found []subject) {
	settings := w.write("~/srt.json", `{"network": {"allowedDomains": ["allowed.test"], "deniedDomains": []},
		"filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}`)
	for _, s := range []subject{
		{"srt", []string{"srt", "--settings", settings, "--"}},
		{"fence", []string{"fence", "--settings", settings, "--"}},
		{"codex", strings.Fields("codex sandbox -P :workspace --")},
	} {
		if _, err := exec.LookPath(s.prefix[0]); err == nil {
			found = append(found, s)
		}
	}
	return found
}

func (w *world) under(s subject, args ...string) *exec.Cmd {
	args = slices.Concat(s.prefix, args)
	return w.command(args[0], args[1:]...)
}

func (w *world) seconds(cmd *exec.Cmd) float64 {
	began := time.Now()
	w.exec(cmd).ok()
	return time.Since(began).Seconds()
}

// compare reports each subject's median over the first one's, whose own it logs.
func compare(b *testing.B, rounds int, subjects []subject, measure func(subject) float64) {
	samples := make([][]float64, len(subjects))
	for b.Loop() {
		for round := range rounds + 1 {
			for i, s := range subjects {
				if value := measure(s); round > 0 { // the first only warms caches
					samples[i] = append(samples[i], value)
				}
			}
		}
	}
	median := func(i int) float64 { return slices.Sorted(slices.Values(samples[i]))[len(samples[i])/2] }
	b.ReportMetric(0, "ns/op")
	b.Logf("%s: %.4g", subjects[0].name, median(0))
	for i, s := range subjects[1:] {
		b.ReportMetric(median(i+1)/median(0), s.name+"/"+subjects[0].name)
	}
}

// withProject commits 1,200 files in 165 directories, and gives the home some of what a person's has.
func (w *world) withProject() *world {
	for i := range 1200 {
		w.write(fmt.Sprintf("p%d/d%d/file%d.ts", i/80, i/8, i), "")
	}
	for name := range strings.FieldsSeq(".bashrc .profile .bash_history .ssh/id_ed25519 .ssh/known_hosts .aws/credentials .config/gh/config.yml " +
		".config/nvim/init.lua .cache/pip/x .cache/go-build/x .npm/_cacache/x .cargo/registry/x .local/bin/x .local/share/x Documents/x Downloads/x") {
		w.write("~/"+name, "")
	}
	w.sh("git add -A; git -c gc.auto=0 commit -qm files").ok()
	return w
}

func BenchmarkStart(b *testing.B) {
	w := newWorld(b)
	starts := func(s subject) float64 { return w.seconds(w.under(s, "true")) }
	b.Run("sbx", func(b *testing.B) {
		compare(b, 300, []subject{
			{"bwrap", bareBwrap}, {"sbx", sbxRun()}, {"no-host", []string{sbxPath, "run", "--"}},
			{"placeholders", sbxRun(sandboxSetting(`"filesystem": {"placeholders": true}`)...)},
		}, starts)
	})
	b.Run("project", func(b *testing.B) {
		w := newWorld(b).withProject()
		compare(b, 100, []subject{{"bwrap", bareBwrap}, {"sbx", sbxRun()}, {"landlock", sbxRun("--backend", "landlock")}},
			func(s subject) float64 { return w.seconds(w.under(s, "true")) })
	})
	b.Run("rivals", func(b *testing.B) { compare(b, 20, append([]subject{{"bwrap", bareBwrap}}, w.rivals()...), starts) })
	b.Run("hidden", func(b *testing.B) {
		for i := range 1000 {
			w.write(fmt.Sprintf("~/secrets/%d/%d.pem", i/20, i), "")
		}
		compare(b, 50, []subject{{"sbx", sbxRun()}, {"1000-hidden", sbxRun("--deny-read", "~/secrets/**/*.pem")}}, starts)
	})
}

func BenchmarkMemory(b *testing.B) {
	w := newWorld(b)
	for b.Loop() {
		for _, s := range append([]subject{{"sbx", sbxRun()}}, w.rivals()...) {
			j := w.startCommand(w.under(s, "sh", "-c", "echo ready; cat"))
			pid := strconv.Itoa(j.Process.Pid)
			var largest float64
			for _, proc := range append(descendants(pid), "/proc/"+pid) {
				status, _ := os.ReadFile(proc + "/status")
				_, after, _ := strings.Cut(string(status), "VmHWM:")
				var kilobytes float64
				_, _ = fmt.Sscan(after, &kilobytes)
				largest = max(largest, kilobytes*1024/1e6)
			}
			j.finish()
			b.ReportMetric(largest, s.name+"-MB")
		}
	}
	b.ReportMetric(0, "ns/op")
}

func BenchmarkGlobs(b *testing.B) {
	w := newWorld(b)
	for i := range 300_000 {
		w.write(fmt.Sprintf("p%d/d%d/file%d.txt", i/3000, i/100, i), "")
	}
	must(b, os.Symlink("..", w.path("p0/loop")))
	var globs []string
	for _, name := range strings.Fields(".env .env.* *.pem *.key *.p12 *.pfx id_rsa id_ed25519 secrets *secret* credentials.json *.tfstate .npmrc .pypirc *.keystore") {
		globs = append(globs, "--deny-read", "**/"+name)
	}
	b.Run("15", func(b *testing.B) {
		compare(b, 9, []subject{{"find", strings.Fields("find . -name")}, {"sbx", sbxRun(globs...)}}, func(s subject) float64 { return w.seconds(w.under(s, "true")) })
	})
	b.Run("none", func(b *testing.B) {
		empty := newWorld(b)
		compare(b, 100, []subject{{"empty", sbxRun()}, {"large", sbxRun()}}, func(s subject) float64 {
			in := map[string]*world{"empty": empty, "large": w}[s.name]
			return in.seconds(in.under(s, "true"))
		})
	})
}

// throughProxy is the subjects for the network: the command's last word says which way it takes.
func (w *world) throughProxy() []subject {
	subjects := []subject{{"direct", nil}, {"proxy", sbxRun()}, {"transparent", sbxRun()}}
	return append(subjects, slices.DeleteFunc(w.rivals(), func(s subject) bool { return s.name == "codex" })...)
}

func (w *world) number(cmd *exec.Cmd) float64 {
	value, err := strconv.ParseFloat(strings.TrimSpace(w.exec(cmd).ok().stdout), 64)
	must(w.t, err)
	return value
}

func BenchmarkDownload(b *testing.B) {
	w := newWorld(b)
	const blocks = 1024
	block := make([]byte, 1<<20)
	handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(blocks<<20))
		for range blocks {
			_, _ = w.Write(block)
		}
	})
	for name, site := range map[string]*site{"http": serveHTTP(b, "allowed.test", handler), "https": w.serveHTTPS("allowed.test", handler)} {
		b.Run(name, func(b *testing.B) {
			compare(b, 21, w.throughProxy(), func(s subject) float64 {
				args := []string{"curl", "-fsS", "--http1.1", "-o", "/dev/null", "-w", "%{speed_download}", site.url}
				if s.name == "transparent" {
					args = append(args, "--noproxy", "*")
				}
				return w.number(w.under(s, args...))
			})
		})
	}
}

func init() {
	// "connections ADDRESS WAY" prints the mean time to connect, exchange a byte and close.
	helpers["connections"] = func(args []string) error {
		const count = 300 // with many more, the kernel runs short of ports
		began := time.Now()
		for range count {
			conn, err := dialVia(args[0], args[1] != "direct" && args[1] != "transparent")
			if err != nil {
				return err
			}
			if _, err = conn.Write([]byte{0}); err == nil {
				_, err = io.ReadFull(conn, make([]byte, 1))
			}
			if conn.Close(); err != nil {
				return err
			}
		}
		fmt.Println(time.Since(began).Seconds() / count)
		return nil
	}
}

var resolved = map[string]string{}

// dialVia connects by CONNECT, or else directly with one look-up for all calls. It is not for concurrent use.
func dialVia(address string, proxy bool) (net.Conn, error) {
	if !proxy {
		if resolved[address] == "" {
			addr, err := net.ResolveTCPAddr("tcp", address)
			if err != nil {
				return nil, err
			}
			resolved[address] = addr.String()
		}
		return net.Dial("tcp", resolved[address])
	}
	u, err := url.Parse(os.Getenv("HTTPS_PROXY"))
	if err != nil {
		return nil, err
	}
	conn, err := dialVia(u.Host, false)
	if err != nil {
		return nil, err
	}
	password, _ := u.User.Password()
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\nProxy-Authorization: Basic %s\r\n\r\n",
		address, base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
	resp, err := http.ReadResponse(bufio.NewReaderSize(conn, 256), &http.Request{Method: http.MethodConnect}) //nolint:bodyclose // it is the tunnel
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("the proxy answered %s", resp.Status)
	}
	return conn, err
}

func echo(conn net.Conn) {
	for buf := make([]byte, 64); ; {
		n, err := conn.Read(buf)
		if _, _ = conn.Write(buf[:n]); err != nil {
			return
		}
	}
}

func BenchmarkConnection(b *testing.B) {
	w := newWorld(b)
	compare(b, 21, w.throughProxy(), func(s subject) float64 {
		// A new port each time, or the closed connections would slow the next ones down.
		address := "allowed.test:" + serveTCP(b, "allowed.test", echo)
		return w.number(w.under(s, os.Args[0], helperArg, "connections", address, s.name))
	})
}
