package backend

import (
	"os"
	"os/exec"
	"syscall"
)

// Detach starts a program that outlasts the run, with the files from descriptor 3 on. A shell starts it and
// ends, so it is no child of the caller's: that need not wait for it, and killing the caller's tree spares it.
func Detach(args []string, files ...*os.File) error {
	cmd := exec.Command("/bin/sh", append([]string{"-c", `"$@" &`, "sbx"}, args...)...)
	cmd.Dir, cmd.Env, cmd.ExtraFiles, cmd.SysProcAttr = "/", []string{}, files, &syscall.SysProcAttr{Setsid: true}
	return cmd.Run()
}
