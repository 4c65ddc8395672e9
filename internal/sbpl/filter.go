package sbpl

import (
	"slices"
	"strconv"
	"strings"
)

type filter func(*Request) bool

func anyMatches(filters []filter, req *Request) bool {
	return slices.ContainsFunc(filters, func(match filter) bool { return match(req) })
}

// appliesTo returns how the names of the operations that can take a filter start.
func appliesTo(name string) string {
	switch name {
	case "literal", "subpath", "regex", "path-regex":
		return "file- network-"
	case "vnode-type", "extension":
		return "file-"
	case "ioctl-command":
		return "file-ioctl"
	case "fcntl-command":
		return "system-fcntl"
	case "socket-domain", "socket-protocol":
		return "system-socket"
	case "global-name", "global-name-prefix", "xpc-service-name-prefix":
		return "mach-lookup"
	case "sysctl-name", "sysctl-name-prefix":
		return "sysctl-"
	case "ipc-posix-name-prefix":
		return "ipc-posix-"
	case "iokit-registry-entry-class":
		return "iokit-"
	case "target":
		return "signal process-info mach-priv-task-port"
	case "local", "remote":
		return "network-"
	}
	return ""
}

func parseFilter(f form, operations []string) (filter, error) {
	name := f.head()
	if name == "" || len(f.items) < 2 {
		return nil, f.errorf("want a filter and its arguments")
	}
	if strings.HasPrefix(name, "require-") {
		return parseCombination(f, operations)
	}
	for _, op := range operations {
		if !slices.ContainsFunc(strings.Fields(appliesTo(name)), func(start string) bool { return strings.HasPrefix(op, start) }) {
			return nil, f.errorf("no filter %s is known for %s", name, op)
		}
	}
	switch arg := f.items[1]; {
	case name == "local" || name == "remote":
		return parseEnd(f, operations)
	case strings.HasSuffix(name, "-command") || name == "socket-protocol":
		return parseNumbers(f)
	case len(f.items) > 2:
	case arg.kind == kindString:
		return parseText(f, arg.text)
	case name == "target" && arg.text == "same-sandbox":
		return func(r *Request) bool { return r.SameSandbox }, nil
	case name == "vnode-type" && (arg.text == "DIRECTORY" || arg.text == "SYMLINK"):
		return func(r *Request) bool { return r.Type == arg.text }, nil
	case name == "socket-domain" && (arg.text == "AF_UNIX" || arg.text == "AF_SYSTEM"):
		return func(r *Request) bool { return r.Domain == arg.text }, nil
	}
	return nil, f.errorf("unknown arguments for %s", name)
}

func parseCombination(f form, operations []string) (filter, error) {
	var parts []filter
	for _, item := range f.items[1:] {
		part, err := parseFilter(item, operations)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	switch name := f.head(); {
	case name == "require-any":
		return func(r *Request) bool { return anyMatches(parts, r) }, nil
	case name == "require-all":
		return func(r *Request) bool {
			return !slices.ContainsFunc(parts, func(match filter) bool { return !match(r) })
		}, nil
	case name == "require-not" && len(parts) == 1:
		return func(r *Request) bool { return !parts[0](r) }, nil
	}
	return nil, f.errorf("unknown combination")
}

func parseText(f form, text string) (filter, error) {
	switch name := f.head(); name {
	case "literal", "subpath":
		if !strings.HasPrefix(text, "/") || text != "/" && strings.HasSuffix(text, "/") {
			return nil, f.errorf("%q is not an absolute path without a final slash", text)
		}
		inside := strings.TrimSuffix(text, "/") + "/"
		return func(r *Request) bool { return r.Path == text || name == "subpath" && strings.HasPrefix(r.Path, inside) }, nil
	case "regex", "path-regex":
		matches, err := compile(text)
		if err != nil {
			return nil, f.errorf("%q: %v", text, err)
		}
		return func(r *Request) bool { return matches(r.Path) }, nil
	case "extension":
		return func(r *Request) bool { return r.Extension == text }, nil
	case "global-name", "sysctl-name", "iokit-registry-entry-class":
		return func(r *Request) bool { return !r.XPC && r.Name == text }, nil
	case "global-name-prefix", "sysctl-name-prefix", "ipc-posix-name-prefix", "xpc-service-name-prefix":
		return func(r *Request) bool {
			return r.XPC == strings.HasPrefix(name, "xpc-") && strings.HasPrefix(r.Name, text)
		}, nil
	}
	return nil, f.errorf("%s takes no string", f.head())
}

func parseNumbers(f form) (filter, error) {
	var numbers []uint64
	for _, item := range f.items[1:] {
		n, err := strconv.ParseUint(item.text, 10, 32)
		if err != nil || item.kind != kindSymbol {
			return nil, f.errorf("%s takes numbers", f.head())
		}
		numbers = append(numbers, n)
	}
	return func(r *Request) bool { return slices.Contains(numbers, r.Number) }, nil
}

// parseEnd reads a filter on one end of a socket.
func parseEnd(f form, operations []string) (filter, error) {
	if len(f.items) != 3 || f.items[1].kind != kindSymbol {
		return nil, f.errorf("want a protocol and an address")
	}
	local, protocol, arg := f.head() == "local", f.items[1].text, f.items[2]
	if slices.Contains(operations, "network-outbound") == local {
		return nil, f.errorf("the wrong end: an unbound socket's local one matches localhost")
	}
	if protocol == "unix-socket" {
		return parseFilter(arg, operations)
	}
	host, portText, _ := strings.Cut(arg.text, ":")
	port, err := strconv.ParseUint(portText, 10, 16)
	knownProtocol := protocol == "ip" || protocol == "tcp"
	knownHost := host == "localhost" || host == "*"
	knownPort := portText == "*" || err == nil && port != 0
	if arg.kind != kindString || !knownProtocol || !knownHost || !knownPort {
		return nil, f.errorf("unknown address %s %q", protocol, arg.text)
	}
	return func(r *Request) bool {
		end := r.Remote
		if local {
			end = r.Local
		}
		return end.Port != 0 && (portText == "*" || end.Port == uint16(port)) && (host == "*" || end.Loopback) && (protocol == "ip" || !end.UDP)
	}, nil
}
