package remote

import (
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/fspath"
	"sbx/internal/linux/gate"
	"sbx/internal/report"
	"sbx/internal/rules"
	"sbx/internal/suspect"
	"sbx/profile"
)

// explain reports an access that failed inside, with its rule, if the sandbox was the cause.
func (s *Sandbox) explain(refusal backend.Refusal) {
	if refusal.Ports != nil {
		s.explainPorts(refusal)
		return
	}
	path, read, why, policy := refusal.Path, refusal.Read, refusal.Why, s.Policy.Load()
	event := report.Event{Time: time.Now(), Op: report.Write, Target: path}
	switch {
	case why == gate.NewUserNamespace:
		event.Op, event.Target, event.Decision = report.Unshare, report.UserNamespace, policy.CheckUserNamespace()
	case why == gate.HostSocket:
		event.Op, event.Decision = report.Connect, policy.CheckSocket(path)
	case why == gate.BorrowedDir:
		event.Decision = profile.Decision{Verdict: profile.Deny, Rule: rules.Builtin(why, ""), Hint: "run the command again"}
	case why != "":
		event.Decision = profile.Decision{Verdict: profile.Deny, Rule: rules.Builtin(why, ""), Hint: "make that change outside the sandbox"}
	case read:
		event.Op, event.Decision = report.Read, policy.CheckRead(path)
	default:
		event.Decision = policy.CheckWrite(path)
	}
	// What would fail outside too is not reported, since no setting would help. A refusal for a reason of the gate's own always is.
	isCause := why != "" || read && unix.Access(path, unix.R_OK) == nil || !read && fspath.CouldWrite(path)
	if !event.Allowed() && isCause && s.Spec.Observe != nil {
		s.Spec.Observe(refusal.By, event)
	}
}

// explainPorts reports those at which the client would have found a server outside.
func (s *Sandbox) explainPorts(refusal backend.Refusal) {
	if s.Spec.Observe == nil {
		return
	}
	network := &s.Policy.Load().Network
	isPublished := func(port uint16) bool { // so the host's listener is sbx's own
		return slices.Contains(s.Spec.Network.Publish, port) || slices.Contains(network.Publish, port)
	}
	for _, e := range suspect.ClosedPorts(network, slices.DeleteFunc(refusal.Ports, isPublished)) {
		s.Spec.Observe(refusal.By, e)
	}
}

// NoteForeignWorkspace explains beforehand why root will not be able to write there.
func NoteForeignWorkspace(spec backend.Spec) {
	var st syscall.Stat_t
	if workspace := spec.Policy.Places.Workspace; os.Getuid() == 0 && syscall.Stat(workspace, &st) == nil && st.Uid != 0 && st.Mode&0o002 == 0 {
		spec.Notify(profile.Notice{Text: "root has no privileges inside the sandbox, and does not own " + workspace, Hint: "run sbx as its owner"})
	}
}
