package hook

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"sbx/profile"
)

// checkVersion fails if the agent on $PATH is too old to obey the hook. Such a version ignores it without a word.
func (a *Agent) checkVersion(policy *profile.Policy, env profile.Environ) error {
	if a.since == "" {
		return nil
	}
	env = policy.SafePath(env)
	program, _ := policy.FindProgram(env, cmp.Or(a.program, a.Name)) // one that a command could have written is not run
	if program == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, "--version")
	cmd.Dir, cmd.Env, cmd.WaitDelay = "/", env, time.Second // where no project has left settings for it
	printed, _ := cmd.Output()                              // then it has no version
	version := regexp.MustCompile(`\d+\.\d+\.\d+`).FindString(string(printed))
	if version == "" || slices.Compare(numbers(version), numbers(a.since)) >= 0 {
		return nil
	}
	return &profile.Error{
		Err:  fmt.Errorf("its commands may not be sandboxed: %s is version %s, and the first that is known to obey the hook is %s", program, version, a.since),
		Hint: "update " + a.title,
	}
}

func numbers(version string) (parts []int) {
	for part := range strings.SplitSeq(version, ".") {
		n, _ := strconv.Atoi(part) // it is digits, and too many of them give the largest number
		parts = append(parts, n)
	}
	return parts
}
