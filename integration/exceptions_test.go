package integration

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

// leftOut are the tests that do not run on a host with no namespaces, and why.
// Those that begin with [layered] skip themselves there too, since only a mount can make a layer. TestBareKeepsOutputInTmp stands in.
var leftOut = map[string]string{
	"TestUnusualHosts":                      "it makes its hosts with bubblewrap",
	"TestCapabilitiesAreTriedUnderAppArmor": "it is about bubblewrap",
	"TestNoGateWhereOnlyInitLacksLandlock":  "it is about bubblewrap",
	"TestOutsideRemovesAPlaceholder":        "placeholders need mounts, and the run is refused",
	"TestKeptPublish":                       "servers inside are on the host's loopback, published or not",
	"TestKeptPublishFlagIsNotInherited":     "servers inside are on the host's loopback, published or not",
	"TestPublishSetting":                    "servers inside are on the host's loopback, published or not",
	"TestKeptLimits":                        "with no cgroup of the user's, a limit on processes is refused",
	"TestAWriteIsExplainedWithNoGate":       "there is no mode without the gate",
	"TestNoRunWaitsForAStoppedOne":          "it is about placeholders",
	"TestMirrorsNeedNoInotify":              "there are no mirrors, and it makes a user namespace",
	"TestCheckpointOnAFullDisk":             "it mounts its small disk in a user namespace",
	"TestLinkedTmp.*":                       "there are no layers",
	"TestTmpIsWritableWithNoGate":           "there is no mode without the gate, and it makes its host with bubblewrap",
	"TestSameFilesUnderSRT":                 "srt needs bubblewrap",
	"TestSRTKeysThatChangeNothing":          "srt needs bubblewrap",
	"TestSRTTemporaryDirectory":             "srt needs bubblewrap",
	"TestGitSeesNoChangeInAHiddenFile":      "only a mount can cover a tracked file for git",
	"TestGitCrossesAHiddenFile":             "only a mount can cover a tracked file for git",
	"TestRewindOnAFullDisk":                 "it mounts its small disk in a user namespace",
}

// inPart are those that leave out a step there, and why.
var inPart = map[string]string{
	"TestGateRefusesEveryWayToMakeAName":         "there is no openat2",
	"TestGateMatchesTheKernel":                   "there is no openat2, so openat takes its place; and the host refuses unshare",
	"TestGateServesSetxattrat":                   "the call is refused as unknown",
	"TestGateLeavesTheListingAlone":              "its control needs placeholders",
	"TestSystemCallsThatLeadOut":                 "the host refuses some of the calls outside too, and all user namespaces",
	"TestTheCommandHasNoPrivilege":               "there are no namespaces and init is not PID 1; TestBareLeavesOtherProcessesAlone and TestBareIPC stand in",
	"TestUnixSockets":                            "Unix datagram sockets are refused, as they could reach the host's abstract ones",
	"TestExpectationsHoldAndChangeNothing":       "there are no placeholders",
	"TestRootLeavesNoSetIDFile":                  "there are no placeholders",
	"TestNoRunWaitsForALock":                     "there are no placeholders",
	"TestAProgramsOwnLandlockIsNeverDropped":     "there is no mode without the gate",
	"TestTrustFilesAreReadOnly":                  "its second half is about bubblewrap",
	"TestPublish":                                "servers inside are on the host's loopback, published or not",
	"TestAllowReachesRunningServers":             "servers inside are on the host's loopback, published or not",
	"TestATerminalIsAskedAboutAPort":             "a server inside cannot take a port that the host uses",
	"TestNobodyElseReachesAKeeper":               "a hidden directory can be entered, so the script ends with no error, having found nothing",
	"TestUserNamespacesAreExplained":             "the host has none to allow",
	"TestToolsHaveSomewhereToWriteWithoutLayers": "a plain file can be written in /tmp, so /var/tmp takes its place",
	"TestWhyAgreesWithARunAboutTmp":              "/tmp takes a plain file but no directory, and the answer says so",
	"TestFailureNamesTheGlobThatHidADependency":  "stat finds a file in a hidden directory, so Node tries to open it, and that file is named",
	"TestDevice":                                 "stat sees the host's devices, which cannot be opened, as TestBareIPC shows of a terminal",
	"TestMaxProcs":                               "with no cgroup of the user's, the limit is refused",
	"TestSoakRuns":                               "there are no placeholders",
	"TestRewindBesideARunningSandbox":            "there are no placeholders",
	"TestRealClaudeCodeKeepsItsServers":          "servers inside are on the host's loopback, published or not",
}

// differs reports whether the test is to leave out the step that inPart explains.
func differs(t testing.TB) bool {
	t.Helper()
	if name, _, _ := strings.Cut(t.Name(), "/"); inPart[name] == "" {
		t.Fatal("no reason is listed for this exception")
	}
	return host.bare
}

// skipFlag leaves the listed tests out of a pass.
func skipFlag() string {
	return "-test.skip=^(" + strings.Join(slices.Sorted(maps.Keys(leftOut)), "|") + ")$"
}
