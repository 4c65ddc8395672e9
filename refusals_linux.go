package sbx

import (
	"errors"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/report"
	"sbx/internal/rules"
	"sbx/profile"
)

// refusedFile reports a file access that failed inside, if the sandbox was the cause.
func (r *run) refusedFile(path string, read bool, why string) {
	event := Event{Time: time.Now(), Op: report.Write, Target: path}
	access := uint32(unix.W_OK)
	switch {
	case why != "":
		event.Decision = profile.Decision{Verdict: profile.Deny, Rule: rules.Builtin(why, ""), Hint: "make that change outside the sandbox"}
	case read:
		event.Op, event.Decision, access = report.Read, r.policy.CheckRead(path), unix.R_OK
	default:
		event.Decision = r.policy.CheckWrite(path)
	}
	// What would fail outside too is no news, and no setting would help. A reason of the gate's own always is.
	err := unix.Access(path, access)
	for !read && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENAMETOOLONG)) && path != "/" {
		path = fspath.Parent(path)
		err = unix.Access(path, access)
	}
	if !event.Allowed() && (err == nil || why != "") {
		r.observe(event)
	}
}
