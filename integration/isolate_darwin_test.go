package integration

import (
	"errors"
	"os/exec"
)

// macOS has no namespaces, so its tests keep to loopback.
func runIsolated(cmd *exec.Cmd, _ int) error {
	cmd.Env = append(cmd.Env, stageVar+"=plain")
	return cmd.Run()
}

func enter() error { return errors.ErrUnsupported }
