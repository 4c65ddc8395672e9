package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"sbx"
	"sbx/cmd/sbx/internal/job"
	"sbx/internal/report"
	"sbx/profile"
)

// An exitStatus ends sbx with that status and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func hinted(err error, hint string) error { return &profile.Error{Err: err, Hint: hint} }

// exitCode prints err, unless it only stands for a status.
func exitCode(err error) int {
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	} else if errors.Is(err, job.ErrRefused) {
		return sbx.ExitRefused
	}
	if _, ran := errors.AsType[*sbx.ExitError](err); err != nil && !ran {
		report.Line(os.Stderr, "error: "+err.Error(), hintOf(err))
	}
	return sbx.ExitCode(err)
}

func hintOf(err error) string {
	if e, ok := errors.AsType[*profile.Error](err); ok {
		return e.Hint
	}
	return ""
}

func printNotices(notices []profile.Notice) { report.Notices(os.Stderr, notices) }

func printJSON[T any](value T) error {
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "  ")
	out.SetEscapeHTML(false)
	return out.Encode(value)
}

func noArguments(args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q", args[0])
	}
	return nil
}
