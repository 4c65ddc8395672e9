package suspect

import (
	"net/netip"
	"slices"
	"time"

	"sbx/internal/netstat"
	"sbx/internal/report"
	"sbx/netproxy/hostport"
	"sbx/profile"
)

// ClosedPorts returns a refusal for each of the ports on which the host has a server that the rules keep closed.
// A connection to any other would have failed outside too.
func ClosedPorts(network *profile.Network, ports []uint16) (events []report.Event) {
	if len(ports) == 0 {
		return nil
	}
	localhost, _ := hostport.ParseHost("localhost") // it is valid
	served := netstat.Localhost()
	for _, port := range slices.Compact(slices.Sorted(slices.Values(ports))) {
		if !slices.ContainsFunc(served, func(addr netip.AddrPort) bool { return addr.Port() == port }) {
			continue
		}
		t := hostport.Target{Host: localhost, Port: port}
		if d := network.CheckConnect(t); !d.Allowed() {
			d.Verdict = profile.Deny
			events = append(events, report.Event{Time: time.Now(), Op: report.Connect, Target: t.String(), Protocol: report.Loopback, Decision: d})
		}
	}
	return events
}
