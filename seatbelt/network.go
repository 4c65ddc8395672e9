package seatbelt

import (
	"maps"
	"slices"
	"strconv"

	"sbx/internal/rules"
	"sbx/netproxy/hostport"
	"sbx/profile"
)

const resolverSocket = "/private/var/run/mDNSResponder"

// address names a port, or with 0 every port. Seatbelt knows no host but "localhost" and "*".
func address(kind, host string, port uint16) filter {
	if port == 0 {
		return named(kind, host+":*")
	}
	return named(kind, host+":"+strconv.Itoa(int(port)))
}

// Outbound rules filter on the remote end alone: an unbound socket's local end counts as localhost.
func toLoopback(port uint16) filter { return address("remote tcp", "localhost", port) }

func (w *writer) network() {
	w.section("Network")
	network := &w.policy.Network
	w.allow("the C library asks the kernel about network interfaces", "system-socket",
		combine("require-all", []filter{"(socket-domain AF_SYSTEM)", "(socket-protocol 2)"}))
	if w.policy.Isolation.LocalBinding {
		w.listen("allowLocalBinding", 0)
	}
	w.loopback()
	for _, port := range w.run.Publish {
		w.listen("--publish", port)
		w.allow("--publish", "network-outbound", toLoopback(port))
	}
	for _, port := range []uint16{network.HTTPProxyPort, network.SOCKSProxyPort} {
		if port != 0 {
			w.allow("the user's own proxy", "network-outbound", toLoopback(port))
		}
	}
	if w.run.ProxyPort != 0 {
		w.allow("sbx's proxy, which applies the rules about hosts", "network-outbound", toLoopback(w.run.ProxyPort))
	}
	w.sockets()
}

func (w *writer) listen(reason string, port uint16) {
	w.allow(reason, "network-bind", address("local ip", "*", port))
	w.allow(reason, "network-inbound", address("local ip", "localhost", port))
}

// direct decides whether the settings open a port of this machine. Clients dial those directly, as NO_PROXY tells them to.
func direct(policy *profile.Policy, live bool, port uint16) (open bool, reason string) {
	localhost, _ := hostport.ParseHost("localhost") // it is valid
	d := policy.Network.CheckConnect(hostport.Target{Host: localhost, Port: port})
	if policy.Isolation.LocalBinding && (d.Allowed() || d.Rule.Scope == profile.ScopeBuiltin) {
		return true, "allowLocalBinding"
	}
	return d.Allowed() && !live, d.Rule.String()
}

// namedPorts returns, in order, the ports of all entries about hosts. 0 is that of an entry with none.
func namedPorts(network *profile.Network) []uint16 {
	ports := map[uint16]bool{}
	for _, r := range slices.Concat(network.Allow, network.Ask, network.Deny) {
		ports[r.Pattern.Port()] = true
	}
	for _, r := range slices.Concat(network.AskRequests, network.DenyRequests) {
		ports[r.Pattern.Port()] = true
	}
	return slices.Sorted(maps.Keys(ports))
}

func (w *writer) loopback() {
	decide := func(port uint16) (bool, string) { return direct(w.policy, w.run.LiveNetwork, port) }
	// Port 0 is in no entry, so it stands for all that are not named.
	rest, reason := decide(0)
	if rest {
		w.allow(reason, "network-outbound", address("remote ip", "localhost", 0))
	}
	for _, port := range namedPorts(&w.policy.Network) {
		switch open, reason := decide(port); {
		case open && !rest:
			w.allow(reason, "network-outbound", toLoopback(port))
		case rest && !open:
			w.deny(reason, "network-outbound", address("remote ip", "localhost", port))
		}
	}
}

func (w *writer) sockets() {
	w.allow("making a Unix socket reaches nothing yet", "system-socket", "(socket-domain AF_UNIX)")
	open := func(reason string, path filter) {
		w.allow(reason, "network-bind network-inbound", "(local unix-socket "+path+")")
		w.allow(reason, "network-outbound", "(remote unix-socket "+path+")")
	}
	if w.policy.Isolation.AllUnixSockets {
		open("allowAllUnixSockets", named("path-regex", "^/"))
		w.deny("a DNS query would carry data past the proxy", "network-outbound", "(remote unix-socket "+named("subpath", resolverSocket)+")")
	}
	if !w.policy.Files.Disabled {
		open("the command's own sockets, in its $TMPDIR", w.bounded("subpath", w.run.Spell(w.policy.Places.Temp)))
	}
	for _, p := range w.policy.Files.Sockets {
		p = w.spelled(p)
		if len(p.Glob) == 0 {
			open("allowUnixSockets", w.bounded("subpath", p.Base))
		} else {
			open("allowUnixSockets", w.bounded("path-regex", regex(p, narrow, beneath)))
		}
	}
	var keepers []filter
	for _, r := range w.rules(func(e rules.Effect) bool { return e == rules.DenyWrite }) {
		if r.Scope == profile.ScopeBuiltin && r.Key == profile.OwnState {
			dir := w.spelled(rules.Pattern{Base: profile.Places{State: r.Base}.Keepers()})
			for _, path := range []filter{w.bounded("subpath", dir.Base), w.bounded("path-regex", regex(dir, wide, beneath))} {
				keepers = append(keepers, "(remote unix-socket "+path+")")
			}
		}
	}
	w.deny("a kept sandbox's keeper runs any command, under any settings, for whoever connects", "network-outbound", keepers...)
}

// agent comes after the rules about files, which close the sockets in sbx's own directory.
func (w *writer) agent() {
	if w.run.Agent != "" {
		w.allow("the filter in front of the user's keys", "network-outbound", "(remote unix-socket "+w.bounded("literal", w.run.Spell(w.run.Agent))+")")
	}
}
