package job

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sbx"
	"sbx/internal/proc"
)

// KeepForAgent has cmd run in a sandbox that all the commands of the calling agent share, and that ends with it.
// The agent is cmd.Owner, if that is set.
func KeepForAgent(cmd *sbx.Cmd) {
	cmd.Settings.ForAgent = true
	if cmd.Owner == 0 {
		cmd.Owner = AgentPID()
	}
	cmd.Keep = "agent-" + strconv.Itoa(cmd.Owner)
}

// AgentPID returns the process of the agent that has called sbx.
func AgentPID() int { return agentOf(os.Getppid()) }

// agentOf returns the nearest of pid and its ancestors that was not started just for this command.
// It is 0 if there is none in sight, as under "docker exec". Then the sandbox ends only when it is idle.
func agentOf(pid int) int {
	for pid > 1 && isGoBetween(proc.Args(pid)) {
		_, pid, _ = proc.Identify(pid)
	}
	return pid
}

// isGoBetween reports whether a command line is that of a shell with one line to run, or of a program that only runs another.
func isGoBetween(args []string) bool {
	if len(args) == 0 {
		return false
	}
	switch strings.TrimPrefix(filepath.Base(args[0]), "-") {
	case "sh", "bash", "zsh", "dash", "ash", "ksh", "fish":
		for _, arg := range args[1:] {
			if strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && strings.Contains(arg, "c") {
				return true
			} else if strings.Contains(arg, "/") { // a script, which may be the agent
				return false
			}
		}
		return false
	default:
		return slices.Contains([]string{"timeout", "time", "setsid", "flock", "xargs", "rtk"}, filepath.Base(args[0]))
	}
}
