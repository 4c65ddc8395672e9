package integration

import (
	"net"
	"strings"
	"testing"
	"time"
)

func TestBareOwnDatagrams(t *testing.T) {
	w := newBareWorld(t)
	need(t, "node")
	needNetwork(t)
	const udp = `def udp(at, bound=True, family=None):
    s = socket.socket(family or (socket.AF_INET6 if ":" in at else socket.AF_INET), socket.SOCK_DGRAM); s.settimeout(60)
    if bound: s.bind((at, 0))
    return s
def echo(server, client, text):
    data, sender = server.recvfrom(99999); assert data == text, data
    server.sendto(b"re", sender); assert client.recvfrom(9)[1][1] == server.getsockname()[1]`
	works := []string{udp}
	for _, addr := range []string{"127.0.0.1", "::1"} {
		works = append(works, strings.ReplaceAll(`s = udp("AT"); at = s.getsockname()`, "AT", addr),
			`k = udp(at[0], False); k.sendto(b"a", at); echo(s, k, b"a")`, `k.sendto(b"", at); echo(s, k, b"")`,
			`assert k.sendmsg([b"b", b"c" * 60000], [], 0, at) == 60001; echo(s, k, b"b" + b"c" * 60000)`,
			`k = udp(at[0], False); k.connect(at); k.send(b"d"); echo(s, k, b"d")`, `os.write(k.fileno(), b"e"); echo(s, k, b"e")`,
			`os.writev(k.fileno(), [b"f", b"g"]); echo(s, k, b"fg")`, `assert not s.getsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR)`,
			`k.sendmsg([b"hi"], [(socket.SOL_UDP, 103, struct.pack("H", 1))]); assert (s.recv(9), s.recv(9)) == (b"h", b"i")`, // UDP_SEGMENT
			`b = ctypes.create_string_buffer(b"jk"); v = (ctypes.c_size_t * 2)(ctypes.addressof(b), 2); m = (ctypes.c_size_t * 16)(*[0, 0, ctypes.addressof(v), 1, 0, 0, 0, 0] * 2)`,
			`assert c(libc.sendmmsg(k.fileno(), m, 2, 0)) == m[7] == m[15] == 2; assert s.recv(9) == s.recv(9) == b"jk"`,
			`s.sendto(b"self", at); assert s.recv(9) == b"self"`, `s.close(); s = udp(at[0], False); s.bind(at)`)
	}
	works = append(works, `s = udp("::"); k = udp("", False); k.sendto(b"l", ("127.0.0.1", s.getsockname()[1])); echo(s, k, b"l")`,
		`s = udp("127.0.0.1"); k = udp("::", False); k.bind(("::1", s.getsockname()[1]))`,
		`many = [udp("127.0.0.1") for _ in range(100)]; many[-1].sendto(b"m", many[0].getsockname()); echo(many[0], many[-1], b"m")`,
		`os.dup2(1, 959); os.write(959, b"")`)
	w.write("echo.js", `const d = require("dgram"), s = d.createSocket("udp4"), k = d.createSocket("udp4")
		s.on("message", (m, from) => s.send(m, from.port, from.address)); k.on("message", m => { console.log("" + m); process.exit() })
		s.bind(0, () => k.send("echoed", s.address().port, "127.0.0.1"))`)
	w.try(nil, "ok", works...)

	hosts, err := net.ListenPacket("udp", ":0")
	must(t, err)
	defer hosts.Close()
	_, port, _ := net.SplitHostPort(hosts.LocalAddr().String())
	w.eachSandbox(func(flags ...string) {
		w.try(inside(flags...), "ok", works...)
		w.run("node echo.js", flags...).ok().out("echoed")
		for _, addr := range []string{"127.0.0.1", "127.0.0.2", "::1", "::ffff:127.0.0.1", ownAddress} {
			at := `k = socket.socket(socket.AF_INET6 if ":" in "` + addr + `" else socket.AF_INET, socket.SOCK_DGRAM); at = ("` + addr + `", ` + port + `); `
			w.try(inside(flags...), "refused", at+`k.sendto(b"x", at)`, at+`k.dup().sendmsg([b"x"], [], 0, at)`, at+`k.connect(at); k.send(b"x")`)
		}
		w.try(inside(flags...), "ENOTSUP", `k = socket.socket(); k = socket.socket(fileno=os.dup2(k.fileno(), 900)); k.sendto(b"x", socket.MSG_FASTOPEN, ("127.0.0.1", `+port+`))`,
			`k.sendmsg([b"x"], [], socket.MSG_FASTOPEN, ("127.0.0.1", `+port+`))`)
	})
	must(t, hosts.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
	if _, _, err := hosts.ReadFrom(make([]byte, 9)); err == nil {
		t.Error("a datagram arrived")
	}
}
