package netproxy

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"

	"golang.org/x/net/dns/dnsmessage"

	"sbx/netproxy/hostport"
)

const (
	// maxQuery holds any one question with its EDNS options.
	maxQuery = 4096
	// answerTTL is in seconds. A stale answer is harmless: connections are decided anew.
	answerTTL = 60
)

// ServeDNS is a stub resolver on c. It answers an allowed name with a made-up
// address that the other Serve methods map back, and asks no other server.
func (p *Proxy) ServeDNS(c net.PacketConn) error {
	return p.serve(c.Close, func() error {
		defer context.AfterFunc(p.draining, func() { _ = c.Close() })()
		buf := make([]byte, maxQuery)
		for {
			n, from, err := c.ReadFrom(buf)
			if _, passing := shortage(err); passing {
				continue
			} else if p.draining.Err() != nil {
				return nil
			} else if err != nil {
				return err
			}
			if reply := p.answer(buf[:n], from); reply != nil {
				_, _ = c.WriteTo(reply, from) // resolvers ask again
			}
		}
	})
}

// ServeDNSStream is ServeDNS over TCP (RFC 7766).
func (p *Proxy) ServeDNSStream(l net.Listener) error {
	const lengthSize = 2
	return p.accept(l, DNS, func(s *session) {
		for {
			s.client.readWithin(p.handshakeTimeout())
			s.client.writeWithin(p.handshakeTimeout())
			b, err := s.client.peek(lengthSize)
			if err == nil {
				b, err = s.client.peek(lengthSize + number(b))
			}
			if err != nil {
				if len(s.client.buf) > 0 {
					s.report(s.stalled(err))
				}
				return
			}
			s.client.discard(len(b))
			reply := p.answer(b[lengthSize:], s.client.RemoteAddr())
			if reply == nil || write(s.client, append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...)) != nil {
				return
			}
		}
	})
}

// answer returns the reply to a query, or nil if it is not even that.
func (p *Proxy) answer(query []byte, from net.Addr) []byte {
	bad := Event{Protocol: DNS, Client: from, Verdict: malformed("DNS query").Verdict}
	var parser dnsmessage.Parser
	h, err := parser.Start(query)
	if err != nil || h.Response {
		p.observe(bad)
		return nil
	}
	// Without the last two flags, resolvers take an empty answer for a referral.
	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID: h.ID, Response: true, OpCode: h.OpCode, RecursionDesired: h.RecursionDesired,
		Authoritative: true, RecursionAvailable: true,
	}}
	if questions, err := parser.AllQuestions(); err != nil || len(questions) != 1 || h.OpCode != 0 {
		p.observe(bad)
		reply.RCode = dnsmessage.RCodeFormatError
	} else {
		var addr netip.Addr
		reply.Questions = questions
		if addr, reply.RCode = p.lookUp(from, questions[0]); addr.IsValid() {
			reply.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: questions[0].Name, Class: dnsmessage.ClassINET, TTL: answerTTL},
				Body:   &dnsmessage.AResource{A: addr.As4()},
			}}
		}
	}
	packed, err := reply.Pack()
	if err != nil {
		return nil
	}
	return packed
}

// lookUp returns a valid address only for an A question.
func (p *Proxy) lookUp(from net.Addr, q dnsmessage.Question) (addr netip.Addr, code dnsmessage.RCode) {
	if q.Type == dnsmessage.TypePTR { // tools ask unbidden, so it is no event
		return addr, dnsmessage.RCodeNameError
	}
	wantsAddr := q.Type == dnsmessage.TypeA && q.Class == dnsmessage.ClassINET
	host, err := hostport.ParseHost(q.Name.String())
	if host.IsLocalhost() {
		if wantsAddr {
			addr = loopback4()
		}
		return addr, dnsmessage.RCodeSuccess
	}

	e := Event{Target: hostport.Target{Host: host}, Verdict: Verdict{Reason: "no policy for names"}}
	if err != nil || host.Name() == "" {
		e = invalidHost(q.Name.String()).Event
	} else if p.DecideName != nil {
		e.Verdict = p.DecideName(host)
	}
	if !e.Allowed {
		code = dnsmessage.RCodeNameError
	} else if wantsAddr {
		var ok bool
		if addr, ok = p.names.address(host); !ok {
			e.Verdict, code = Verdict{Reason: fmt.Sprintf("more than %d names looked up", MaxNames)}, dnsmessage.RCodeServerFailure
		}
	}
	e.Protocol, e.Client = DNS, from
	p.observe(e)
	return addr, code
}
