package seatbelt

import (
	"slices"
	"strings"
	"testing"

	"sbx/internal/sbpl"
	"sbx/profile"
)

func TestFiles(t *testing.T) {
	s := newSite(t, "it's \"a\" [b]\n(c)", ".git/config", ".git/HEAD", "deep/er/id.key", "other/x", "~/out/x")
	policy := s.load(t, "", profile.Options{
		DenyRead: []string{"**/*.key", "café", "?.txt", "~/"}, AllowRead: []string{"~/out"},
		DenyWrite: []string{"later/keep", "bin/*.sh"}, AllowWrite: []string{"~/out"},
	})
	j := newJudge(t, policy, Run{Readable: []string{s.path("~/bin/sbx")}})
	for _, c := range []struct{ why, operation, denied, allowed string }{
		{"a live glob", "read-data", "not/yet/new.key", "not/yet/new.keys"},
		{"a hidden file cannot be moved into sight", "write-unlink", "deep/er/id.key", "deep/er/id.pub"},
		{"nor can its directories", "write-unlink", "deep", "other"},
		{"an absent protected path", "write-create", ".sbx.json", ".sbx.jsonl"},
		{"one that Linux can only sweep", "write-create", ".git/commondir", ".git/index"},
		{"a pinned parent", "write-unlink", ".git", "other"},
		{"an absent parent cannot be moved into place", "write-create", "later", "later/else"},
		{"nor can a glob's", "write-create", "bin", "bin/tool"},
		{"a writable root stays", "write-unlink", "~/out", "~/out/x"},
		{"the workspace stays", "write-unlink", ".", "README"},
		{"letter case", "write-create", ".VSCode/tasks.json", ".vscodes"},
		{"letter case in a glob", "read-data", "A.KEY", "A.KEYS"},
		{"letter case in a parent", "write-create", "LATER", "LATE"},
		{"letters that fold to ASCII", "write-create", ".vſcode", ".vzcode"},
		{"ligatures", "write-create", ".git/conﬁg", ".git/confg"},
		{"decomposed accents", "read-data", "CAFE\u0301", "cafe"},
		{"one character of several bytes", "read-data", "é.txt", "ee.txt"},
		{"a grant has one spelling", "write-data", "~/OUT/x", "~/out/x"},
		{"sbx's own helper", "read-data", "~/bin/other", "~/bin/sbx"},
	} {
		if j.file(c.operation, s.path(c.denied)) || !j.file(c.operation, s.path(c.allowed)) {
			t.Errorf("%s: want %s denied on %q and allowed on %q", c.why, c.operation, c.denied, c.allowed)
		}
	}
	if got, want := MissingParents(policy), []string{s.path("later"), s.path("bin")}; !slices.Equal(got, want) {
		t.Errorf("MissingParents = %q, want %q", got, want)
	}
}

func TestNoLinkWhereTheNextRunWouldFollowIt(t *testing.T) {
	s := newSite(t, "project")
	j := newJudge(t, s.load(t, "", profile.Options{AllowWrite: []string{"~/absent", "~/*.log"}}), Run{})
	for name, want := range map[string]bool{"~/absent": false, "~/a.log": false, "~/absent/x": true, "~/a.log/x": true, "x": true} {
		if j.allows(sbpl.Request{Operation: "file-write-create", Path: s.path(name), Type: "SYMLINK"}) != want || !j.file("write-create", s.path(name)) {
			t.Errorf("%s: a file should be allowed, and a link %t", name, want)
		}
	}
}

func TestPrivateAliases(t *testing.T) {
	policy := newSite(t, "project").load(t, "", profile.Options{DenyRead: []string{"/etc/sbx-secret"}, AllowWrite: []string{"/var/sbx-out"}})
	j := newJudge(t, policy, Run{Spell: Spell})
	if j.file("read-data", "/private/etc/sbx-secret") || !j.file("read-data", "/private/etc/hosts") || !j.file("write-data", "/private/var/sbx-out/x") {
		t.Errorf("the rules are not about /private:\n%s", j.text)
	}
}

func TestLongPaths(t *testing.T) {
	s := newSite(t, "project")
	long := strings.Repeat("directory/", 60) + "secret"
	j := newJudge(t, s.load(t, "", profile.Options{DenyRead: []string{long}}), Run{})
	if j.file("read-data", s.path(strings.Replace(long, "secret", "Secret", 1))) || !j.file("read-data", s.path(long+"s")) {
		t.Error("a long path is not matched")
	}
	_, err := Profile(s.load(t, "", profile.Options{DenyRead: []string{strings.Repeat("directory/", 110)}}), Run{})
	if err == nil || !strings.Contains(err.Error(), "too long for Seatbelt") {
		t.Errorf("got %v, want a refusal", err)
	}
}

func service(name string) sbpl.Request {
	return sbpl.Request{Operation: "mach-lookup", Name: "com.apple." + name}
}

func socket(path string) sbpl.Request { return sbpl.Request{Operation: "network-outbound", Path: path} }

func listen(port uint16) sbpl.Request {
	return sbpl.Request{Operation: "network-inbound", Local: sbpl.Address{Port: port, Loopback: true}}
}

func TestSwitches(t *testing.T) {
	s := newSite(t, "project")
	type requests = []sbpl.Request
	tty := func(operation, device, extension string) sbpl.Request {
		return sbpl.Request{Operation: operation, Path: "/dev/" + device, Extension: extension}
	}
	for _, c := range []struct {
		sandbox         string
		run             Run
		allowed, denied requests
	}{
		{``, Run{},
			requests{
				service("FSEvents"), {Operation: "pseudo-tty"}, {Operation: "process-info-pidinfo", SameSandbox: true}, {Operation: "signal", SameSandbox: true},
				{Operation: "sysctl-read", Name: "hw.optional.arm64"}, socket(s.load(t, "", profile.Options{}).Places.Temp + "/s"),
				tty("file-write-data", "null", ""), tty("file-ioctl", "ttys003", ""), tty("file-ioctl", "ptmx", ""), tty("file-read-data", "ttys004", "com.apple.sandbox.pty"),
			},
			requests{
				{Operation: "process-info-pidinfo"}, {Operation: "sysctl-read", Name: "kern.procargs2"}, {Operation: "signal"}, {Operation: "mach-priv-task-port"},
				service("SecurityServer"), service("secd"), service("trustd.agent"), service("coreservices.appleevents"), {Operation: "lsopen"},
				{Operation: "file-read-data", Path: s.path("~/Library/Keychains/login.keychain-db")}, {Operation: "ipc-posix-shm-read-data", Name: "apple.cfprefs.1"},
				tty("file-read-data", "ttys004", ""), tty("file-read-data", "disk0", ""), {Operation: "file-ioctl", Path: "/dev/ttys003", Number: 0x80017472},
				{Operation: "system-fcntl", Number: 110}, socket(resolverSocket), socket(s.path("host.sock")), dial(80, true), listen(80),
			}},
		{`"network": {"allowUnixSockets": ["/opt/a.sock"]}`, Run{Agent: s.path("~/.local/state/sbx/files-1/agent")},
			requests{socket(s.path("~/.local/state/sbx/files-1/agent"))}, requests{socket(s.path("~/.local/state/sbx/files-2/agent"))}},
		{`"filesystem": {"disabled": true}`, Run{}, requests{{Operation: "file-write-data", Path: "/opt/x"}}, requests{tty("file-write-data", "ttys004", "")}},
		{`"enableWeakerNetworkIsolation": true`, Run{}, requests{service("trustd.agent")}, requests{service("SecurityServer")}},
		{`"allowAppleEvents": true`, Run{}, requests{{Operation: "lsopen"}, service("coreservices.appleevents")}, requests{service("trustd.agent")}},
		{`"network": {"allowMachLookup": ["com.apple.*", "com.apple.secd"]}`, Run{},
			requests{service("fonts"), service("secd")}, requests{service("SecurityServer"), {Operation: "mach-lookup", Name: "org.x"}}},
		{`"network": {"allowLocalBinding": true, "deniedDomains": ["127.0.0.1:22"]}`, Run{},
			requests{listen(80), dial(80, true)}, requests{dial(22, true), dial(80, false)}},
		{`"network": {"allowLocalPorts": [5432]}`, Run{Publish: []uint16{3000}},
			requests{dial(5432, true), listen(3000), dial(3000, true)}, requests{dial(5433, true), listen(5432)}},
		{`"network": {"allowLocalPorts": [5432]}`, Run{LiveNetwork: true, ProxyPort: 99}, requests{dial(99, true)}, requests{dial(5432, true)}},
		{`"network": {"httpProxyPort": 8080}`, Run{}, requests{dial(8080, true)}, requests{dial(8080, false)}},
		{`"network": {"allowUnixSockets": ["/opt/a.sock", "/opt/run/*.sock"]}`, Run{},
			requests{socket("/opt/a.sock"), socket("/opt/run/b.sock")}, requests{socket("/opt/b.sock"), socket("/opt/run/b")}},
		{`"network": {"allowAllUnixSockets": true}`, Run{},
			requests{socket("/opt/b.sock")}, requests{socket(resolverSocket), socket(s.path("~/.gnupg/S.gpg-agent")), dial(80, true)}},
	} {
		j := newJudge(t, s.load(t, c.sandbox, profile.Options{}), c.run)
		for i, req := range slices.Concat(c.allowed, c.denied) {
			if want := i < len(c.allowed); j.allows(req) != want {
				t.Errorf("{%s}: %+v should be %t", c.sandbox, req, want)
			}
		}
	}
}

func TestWhatOrdinaryToolsAskFor(t *testing.T) {
	s := newSite(t, "project")
	policy := s.load(t, "", profile.Options{})
	const user = "/private/var/folders/zz/abc_def/"
	own := userDirsSuffix(policy)
	file := func(operation, path, kind string) sbpl.Request {
		return sbpl.Request{Operation: "file-" + operation, Path: path, Type: kind}
	}
	sysctl := func(operation string) sbpl.Request {
		return sbpl.Request{Operation: operation, Name: "kern.sysv.semmns"}
	}
	j := newJudge(t, policy, Run{Spell: Spell})
	for _, c := range []struct {
		tool            string
		allowed, denied sbpl.Request
	}{
		{"confstr", file("write-create", user+"T/"+own, "DIRECTORY"), file("write-create", user+"T/"+own, "SYMLINK")},
		{"mktemp", file("write-create", user+"T/"+own+"/tmp.x", ""), file("write-create", user+"T/tmp.x", "")},
		{"ln", file("write-create", user+"T/"+own+"/x", "SYMLINK"), file("write-create", user+"T/"+own+"x/x", "SYMLINK")},
		{"xcrun", file("write-data", user+"T/"+own+"/xcrun_db", ""), file("write-data", user+"T/xcrun_db", "")},
		{"xcrun's draft", file("write-create", user+"T/"+own+"/xcrun_db-a", ""), file("write-unlink", user+"T/xcrun_db", "")},
		{"clang", file("write-create", user+"C/"+own+"/clang/ModuleCache", ""), file("write-create", user+"C/clang/ModuleCache/x", "")},
		{"cat", file("read-data", user+"T/"+own+"/x", ""), file("read-data", user+"T/"+userDirsPrefix+"other/x", "")},
		{"bash's choice", file("write-data", "/private/tmp", "DIRECTORY"), file("write-data", "/private/var/tmp", "DIRECTORY")},
		{"a here-document", file("write-create", "/private/tmp/sh-thd-17", ""), file("write-data", "/private/var/tmp/sh-thd-17", "")},
		{"its removal", file("write-unlink", "/private/tmp/sh-thd-17", ""), file("write-create", "/private/tmp/sh-thd-17", "SYMLINK")},
		{"ProcessPoolExecutor", sysctl("sysctl-read"), sysctl("sysctl-write")},
		{"LMDB", sbpl.Request{Operation: "ipc-sysv-sem"}, sbpl.Request{Operation: "ipc-posix-shm-read-data", Name: "/other"}},
		{"uv", service("SystemConfiguration.configd"), service("SystemConfiguration.helper")},
	} {
		if !j.allows(c.allowed) || j.allows(c.denied) {
			t.Errorf("%s: want %+v allowed, and %+v denied", c.tool, c.allowed, c.denied)
		}
	}
	j = newJudge(t, s.load(t, "", profile.Options{DenyWrite: []string{"/tmp", user}}), Run{Spell: Spell})
	if j.file("write-create", "/private/tmp/sh-thd-17") || j.file("write-create", user+"T/"+own+"/x") {
		t.Error("the user's denyWrite does not hold")
	}
}
