package report

import (
	"net"
	"path/filepath"
	"slices"
	"strings"

	"sbx/profile"
)

// Unshare is the Op of making a namespace. Its Target is [UserNamespace].
const Unshare Op = "unshare"

// UserNamespace is the one kind of namespace that is refused by name.
const UserNamespace = "user namespace"

// Loopback is the Protocol of a connection that found no server inside, on a port where the host has one.
const Loopback = "loopback"

// A Weight says how likely a refusal is to matter. Every refusal goes to the report, whatever its weight.
type Weight int

const (
	// Noise is what tools try on every run and never need. It is not printed.
	Noise Weight = iota
	// Minor is what tools often try and can do without. It is printed if the command fails.
	Minor
	// Major is printed at once.
	Major
)

// telemetryHosts, and their subdomains, take usage data, crash reports and checks for updates.
var telemetryHosts = []string{
	// Chromium and Firefox
	"update.googleapis.com", "clientservices.googleapis.com", "optimizationguide-pa.googleapis.com", "content-autofill.googleapis.com",
	"safebrowsing.googleapis.com", "safebrowsingohttpgateway.googleapis.com", "clients.google.com", "clients1.google.com",
	"clients2.google.com", "clients4.google.com", "mtalk.google.com", "gvt1.com", "gvt2.com",
	"telemetry.mozilla.org", "services.mozilla.com", "aus5.mozilla.org", "detectportal.firefox.com",
	// Toolchains and frameworks
	"telemetry.go.dev", "telemetry.nextjs.org", "telemetry.vercel.com", "telemetry.astro.build", "telemetry.nuxt.com",
	"analytics.gatsbyjs.com", "checkpoint.prisma.io", "checkpoint-api.hashicorp.com", "scarf.sh", "analytics.brew.sh",
	"dc.services.visualstudio.com", "applicationinsights.azure.com", "events.data.microsoft.com", "google-analytics.com",
}

// backgroundHosts are what a browser calls by itself, and a person might too.
var backgroundHosts = []string{"www.google.com", "accounts.google.com", "www.gstatic.com", "dl.google.com", "www.googleapis.com"}

// systemSockets are those that the C library tries before it looks elsewhere, and the logs.
var systemSockets = []string{"/run/nscd/", "/run/systemd/userdb/", "/run/systemd/resolve/", "/run/systemd/journal/", "/var/lib/sss/pipes/"}

// stateParts are in the paths of what tools keep for later, and mostly do without.
var stateParts = []string{"/.cache/", "/.config/", "/.local/share/", "/.local/state/", "/.pki/", "/var/cache/", "/Library/Caches/", "/Library/Logs/"}

// IsTelemetry reports whether no tool needs the host of this name for its work.
func IsTelemetry(name string) bool {
	return slices.ContainsFunc(telemetryHosts, func(host string) bool { return name == host || strings.HasSuffix(name, "."+host) })
}

// IsToolHelper reports whether args are those of a helper that a tool leaves running to send such things, or of a build daemon.
func IsToolHelper(args []string) bool {
	return mentions(args, "** telemetry **", "crashpad_handler", "/update-notifier/", "/telemetry/detached-flush") ||
		mentions(args, "--type=zygote", "--type=utility", "--type=gpu-process", "--type=renderer") || // which outlive Chromium by a moment
		IsBuildDaemon(args)
}

// IsBuildDaemon reports whether args are those of a server that a build tool starts for itself, and starts again if it has gone.
func IsBuildDaemon(args []string) bool {
	return mentions(args, "org.gradle.launcher.daemon.", "worker.org.gradle.", "KotlinCompileDaemon", "/VBCSCompiler", "/nodemode:")
}

func mentions(args []string, signs ...string) bool {
	line := strings.Join(args, " ")
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(line, sign) })
}

// IsSocket reports whether e is about a Unix socket.
func (e Event) IsSocket() bool { return e.Op == Connect && strings.HasPrefix(e.Target, "/") }

// Host returns the host of a connection or a look-up.
func (e Event) Host() string {
	if host, _, err := net.SplitHostPort(e.Target); err == nil {
		return host
	}
	return e.Target
}

// Weight weighs a refusal.
func (e Event) Weight() Weight {
	holds := func(parts []string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(e.Target+"/", part) })
	}
	unlisted := (e.Op == Connect || e.Op == Resolve) && e.Rule.Key == profile.Unlisted
	switch {
	case e.Op == Write && isLitter(e.Target), e.IsSocket() && holds(systemSockets), unlisted && IsTelemetry(e.Host()):
		return Noise
	case e.Op == Write && e.Rule.Key == profile.Ungranted && holds(stateParts), unlisted && slices.Contains(backgroundHosts, e.Host()),
		e.Op == Write && strings.HasSuffix(e.Target, "/NuGet/NuGet.Config"), // a read-only copy, whose mode .NET sets at its first run
		e.IsSocket(), e.Op == Unshare, e.Protocol == Loopback:
		return Minor
	}
	return Major
}

// isLitter reports whether path is bytecode, usage data, history or a cache of fonts or settings.
func isLitter(path string) bool {
	name := filepath.Base(path)
	history := name[0] == '.' && strings.Contains(name, "_history") ||
		strings.HasPrefix(name, ".vimin") || strings.HasPrefix(name, ".lessh") || strings.HasPrefix(name, ".zcompdump")
	madeForGo := strings.HasSuffix(path, "/.config/go") // on the way to its telemetry
	return history || madeForGo || slices.ContainsFunc([]string{"/__pycache__", "/go/telemetry", "cache/fontconfig", "/dconf/user", "/hsperfdata_", "/lib/chromium/extensions"},
		func(part string) bool { return strings.Contains(path, part) })
}
