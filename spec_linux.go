package sbx

import (
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"sbx/bwrap"
	"sbx/internal/environ"
	"sbx/internal/sweep"
	"sbx/profile"
)

func (r *run) spec() bwrap.Spec {
	policy, network := r.policy, &r.policy.Network
	spec := bwrap.Spec{
		Args: r.Args, Dir: policy.Places.Dir, Sweep: sweep.BehindGate(policy), WatchRepos: !policy.Files.Disabled,
		Rules: bwrap.BareRules(policy), GitConfigs: policy.Files.GitConfigs, Trace: r.Trace,
		Sockets: policy.Files.Sockets, AllSockets: policy.Isolation.AllUnixSockets, NestedUserNamespaces: policy.Isolation.NestedUserNamespaces,
		Network: bwrap.Network{
			Proxies:  []netip.AddrPort{loopback(bwrap.ProxyPort)},
			Forwards: r.gateway.Forwards(), Redirect: r.gateway.Open(), RedirectLoopback: r.gateway.OpensLoopback(),
		},
		Replace: append(sshIncludes(policy), bwrap.File{Path: "/etc/hosts", Content: r.gateway.Hosts()}),
	}
	spec.Checkouts = append(slices.Clip(policy.Files.Checkouts), policy.Places.Workspace)
	if !policy.Files.Disabled {
		spec.Temp = policy.Places.Temp
	}
	// The user's own proxy keeps its port inside.
	way := func(scheme string, own uint16) *url.URL {
		addr := loopback(bwrap.ProxyPort)
		if own != 0 {
			addr = loopback(own)
		}
		if !slices.Contains(spec.Network.Proxies, addr) {
			spec.Network.Proxies = append(spec.Network.Proxies, addr)
			spec.Network.Forwards = slices.DeleteFunc(spec.Network.Forwards, func(a netip.AddrPort) bool { return a == addr })
		}
		return &url.URL{Scheme: scheme, Host: addr.String()}
	}
	proxies := environ.Proxies{HTTP: way("http", network.HTTPProxyPort), SOCKS: way("socks5h", network.SOCKSProxyPort), OwnSOCKS: network.SOCKSProxyPort != 0}
	spec.Env = environ.For(policy, r.environ(), proxies)
	spec.EnvWithoutRedirect = environ.WithoutRedirect(spec.Env, proxies)
	if network.HTTPProxyPort != 0 {
		spec.Env = spec.EnvWithoutRedirect // the redirect leads to sbx's proxy, not the user's
	}
	if t := r.terminal; t != nil {
		spec.Terminal = &bwrap.Terminal{Modes: t.Modes, Size: t.Size, Streams: t.Streams}
	}
	return spec
}

// sshIncludes returns copies of ssh's system-wide fragments. In a user
// namespace root's files seem to be nobody's, and ssh refuses to start on those.
func sshIncludes(policy *profile.Policy) []bwrap.File {
	var files []bwrap.File
	paths, _ := filepath.Glob("/etc/ssh/ssh_config.d/*.conf") // the pattern is valid
	for _, path := range paths {
		if data, err := os.ReadFile(path); err == nil && policy.CheckRead(path).Allowed() {
			files = append(files, bwrap.File{Path: path, Content: string(data)})
		}
	}
	return files
}
