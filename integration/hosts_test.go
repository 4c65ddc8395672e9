package integration

import (
	"os"
	"os/exec"
	"runtime"
	"strings"
)

// hostsVar chooses the hosts that the whole suite runs on: one of hosts by
// name, or "all". Unset, this machine gets the whole suite and the others coreTests.
const hostsVar = "SBX_TEST_HOSTS"

// hostVar tells the tests which host they are on.
const hostVar = "SBX_TEST_ON"

// oldBwrapVar is the path of a bubblewrap 0.8, for the host that has one.
const oldBwrapVar = "SBX_TEST_OLD_BWRAP"

const coreTests = "^Test(Script|UnixSockets|OwnSockets|EveryWay|GitOverSSH|SigningWithAKeyFile|Gate|Outside|NothingOutlives|ProtectionSurvives|TheCommandHas|Doctor)/^(files|stores|protected|git|rename_.*(packages|exchange))$"

// rootTests are those on which the user has most bearing. Unless hosts or tests are asked for by name, root runs no others.
const rootTests = "^Test(Script|Root|Gate|Bare|Outside|Closing|Instructions|TheCommandHas|SystemCalls|NothingOutlives|ProtectionSurvives|Doctor|UnixSockets|OwnSockets|" +
	"EveryWay|ClientsThat|Kept|Max|Device|HeldRemoval|Layer|WhyAgreesWithTheKernel|RewindAndOtherOwners|RewindOfAWorkspace|SSHLogsIn|SigningWithAKeyFile|RealClaudeCodeBeside)"

// coreTests adds the Landlock back end's own where that is in use. This machine runs them too, with the back end pinned.
func (h hostKind) coreTests() string {
	if h.bare {
		return strings.Replace(coreTests, "(", "(Bare|WhyAgreesWithTheKernel|KeptMasks|", 1)
	}
	return coreTests
}

// A hostKind is a kind of machine that the tests make of this one, and what should work there.
type hostKind struct {
	name string
	// gate: absent names need no placeholders. capable: init can mount and redirect.
	gate, capable bool
	// sockets: the command's own and the listed ones work. landlock: there is some.
	sockets, landlock bool
	// bare: there are no namespaces, so sbx takes to the Landlock back end.
	bare bool
}

// redirects reports whether clients that ignore the proxy variables work.
func (h hostKind) redirects() bool { return h.capable || h.bare }

var hosts = []hostKind{
	{name: "this", gate: true, capable: true, sockets: true, landlock: true},
	{name: "no-landlock", capable: true, sockets: true},
	{name: "old-landlock", gate: true, capable: true, sockets: true, landlock: true},
	{name: "listener-taken", capable: true, landlock: true},
	{name: "no-capabilities", gate: true, sockets: true, landlock: true},
	{name: "old-bwrap", gate: true, capable: true, sockets: true, landlock: true},
	{name: "container", gate: true, sockets: true, landlock: true, bare: true},
	{name: "old-container", gate: true, sockets: true, landlock: true, bare: true},
}

// host is the one that the tests are running on.
var host = func() hostKind {
	for _, h := range hosts {
		if h.name == os.Getenv(hostVar) && runtime.GOOS == "linux" {
			return h.asFound()
		}
	}
	return hostKind{name: "this", sockets: true}
}()

// asFound leaves out what this machine itself lacks. In CI it must lack nothing.
func (h hostKind) asFound() hostKind {
	if stage := os.Getenv(stageVar); os.Getenv("CI") != "" || stage != "isolated" && stage != "plain" {
		return h
	}
	dir, _ := os.MkdirTemp("", "") // the first test says if this fails
	defer removeAll(dir)
	doctor := exec.Command(sbxPath, "doctor")
	doctor.Dir = dir
	out, _ := doctor.Output()
	has := func(check string) bool { return !strings.Contains(string(out), "limited "+check) }
	return hostKind{h.name, h.gate && has("gate"), h.capable && has("transparent"), h.sockets && has("unix"), h.landlock && has("landlock"), h.bare}
}

// hostCondition serves scripts: [gate], [capable], [sockets] and [bare].
func hostCondition(name string) (bool, error) {
	return map[string]bool{"gate": host.gate, "capable": host.capable, "sockets": host.sockets, "bare": host.bare}[name], nil
}
