package netproxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

func query(t testing.TB, name string, kind dnsmessage.Type) []byte {
	m := dnsmessage.Message{Header: dnsmessage.Header{ID: 7}, Questions: []dnsmessage.Question{
		{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET},
	}}
	b, err := m.Pack()
	check(t, err)
	return b
}

func TestResolverLeadsToTheName(t *testing.T) {
	r := newRig(t, echo)
	packets, err := net.ListenPacket("udp", "127.0.0.1:0")
	check(t, err)
	r.run(func() error { return r.ServeDNS(packets) })

	var seen []netip.Addr
	for network, addr := range map[string]string{"udp": packets.LocalAddr().String(), "tcp": r.start(r.ServeDNSStream)} {
		resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return net.Dial(network, addr) }}
		got, err := resolver.LookupNetIP(t.Context(), "ip", "A.ok.test.")
		check(t, err)
		seen = append(seen, got...)
		_, err = resolver.LookupNetIP(t.Context(), "ip", "no.test.")
		if dnsErr, ok := errors.AsType[*net.DNSError](err); !ok || !dnsErr.IsNotFound {
			t.Errorf("no.test over %s: %v", network, err)
		}
	}
	if len(seen) != 2 || seen[0] != seen[1] || !netip.MustParsePrefix("198.18.0.0/15").Contains(seen[0]) || len(recorded(r, &r.lookups)) > 0 {
		t.Fatalf("answers %v, look-ups %v", seen, r.lookups)
	}
	r.transparent(seen[0]).send("ping").expect("ping")
	r.socks(seen[0].String(), replySucceeded)
	if got := recorded(r, &r.lookups); !slices.Equal(got, []string{"a.ok.test", "a.ok.test"}) {
		t.Errorf("looked up %v", got)
	}
}

func TestAnswers(t *testing.T) {
	for _, c := range []struct {
		name          string
		kind          dnsmessage.Type
		code          dnsmessage.RCode
		addr, refused string
	}{
		{"oK.test.", dnsmessage.TypeA, dnsmessage.RCodeSuccess, "198.18.0.1", ""},
		{"ok.test.", dnsmessage.TypeAAAA, dnsmessage.RCodeSuccess, "", ""},
		{"ok.test.", dnsmessage.TypeTXT, dnsmessage.RCodeSuccess, "", ""},
		{"no.test.", dnsmessage.TypeA, dnsmessage.RCodeNameError, "", "no.test"},
		{"no.test.", dnsmessage.TypeTXT, dnsmessage.RCodeNameError, "", "no.test"},
		{"\x1b.ok.test.", dnsmessage.TypeA, dnsmessage.RCodeNameError, "", `"\x1b.ok.test."`},
		{"app.localhost.", dnsmessage.TypeA, dnsmessage.RCodeSuccess, "127.0.0.1", ""},
		{"1.0.18.198.in-addr.arpa.", dnsmessage.TypePTR, dnsmessage.RCodeNameError, "", ""},
	} {
		var addr, refused string
		p := Proxy{DecideName: testPolicy, Observe: func(e Event) {
			if !e.Allowed {
				refused += e.Subject()
			}
		}}
		var m dnsmessage.Message
		check(t, m.Unpack(p.answer(query(t, c.name, c.kind), nil)))
		for _, a := range m.Answers {
			addr += netip.AddrFrom4(a.Body.(*dnsmessage.AResource).A).String()
		}
		if m.ID != 7 || m.Questions[0].Name.String() != c.name || m.RCode != c.code || addr != c.addr || refused != c.refused {
			t.Errorf("%q %v: %v, address %q, refused %q", c.name, c.kind, m.RCode, addr, refused)
		}
	}
}

func TestNameTableIsBounded(t *testing.T) {
	p := Proxy{DecideName: testPolicy}
	lookUp := func(i int) (netip.Addr, dnsmessage.RCode) {
		return p.lookUp(nil, dnsmessage.Question{Name: dnsmessage.MustNewName(fmt.Sprintf("n%d.ok.test.", i)), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET})
	}
	seen := map[netip.Addr]bool{}
	for i := range MaxNames {
		addr, _ := lookUp(i)
		seen[addr] = true
	}
	if _, code := lookUp(MaxNames); code != dnsmessage.RCodeServerFailure || len(seen) != MaxNames {
		t.Errorf("%v after %d addresses", code, len(seen))
	}
	if addr, _ := lookUp(0); addr.String() != "198.18.0.1" {
		t.Errorf("the first name moved to %v", addr)
	}
}
