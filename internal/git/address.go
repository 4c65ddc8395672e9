package git

import (
	"net/url"
	"slices"
	"strings"
	"unicode"
)

// A transport is how git reaches a remote's address.
type transport int

const (
	// byProgram is an address that names a helper, or that ssh or a credential helper could take for an order.
	byProgram transport = iota
	byNetwork
	byPath
)

var networkSchemes = []string{"https", "http", "ssh", "git", "git+ssh", "ssh+git"}

// transportOf classifies an address. With byPath it also returns the path.
func transportOf(address string) (transport, string) {
	if address == "" || address[0] == '-' || hasControl(address) {
		return byProgram, ""
	}
	before, after, hasColon := strings.Cut(address, ":")
	if !hasColon || strings.Contains(before, "/") {
		return byPath, address
	}
	rest, isURL := strings.CutPrefix(after, "//")
	if !isURL { // "host:path" is ssh, and so is "[::1]:path"; "helper::address" names a program
		if strings.HasPrefix(after, ":") && !strings.Contains(before, "[") || strings.HasPrefix(after, "-") || !isHost(before+":") {
			return byProgram, ""
		}
		return byNetwork, ""
	}
	decoded, err := url.PathUnescape(rest)
	host, _, _ := strings.Cut(decoded, "/")
	switch {
	case err != nil || hasControl(decoded):
	case before == "file" && strings.HasPrefix(rest, "/") && decoded == rest:
		return byPath, rest
	case slices.Contains(networkSchemes, before) && isHost(host):
		return byNetwork, ""
	}
	return byProgram, ""
}

// isHost reports whether "user@host:port" has a host, and nothing that ssh would take for an option.
func isHost(s string) bool {
	host := strings.TrimPrefix(s[strings.LastIndex(s, "@")+1:], "[")
	return host != "" && host[0] != '-' && !strings.HasPrefix(strings.TrimPrefix(s, "["), "-")
}

func hasControl(s string) bool { return strings.ContainsFunc(s, unicode.IsControl) }
