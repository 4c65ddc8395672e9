package secrets

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unicode"

	"sbx/internal/fspath"
	"sbx/internal/shell"
	"sbx/profile"
)

const (
	// commandTimeout leaves a person time to unlock a password manager.
	commandTimeout = time.Minute
	// retryAfter keeps a sandbox from having the command run again and again.
	retryAfter = 10 * time.Second
	maxPrinted = 16 << 10
	// unknownPlaceholder is as long as the placeholder of a value that is not known yet.
	unknownPlaceholder = 40
)

// A source is a command that prints a secret. It runs outside the sandbox, when a request first needs that.
type source struct {
	profile.Rule
	args   []string
	policy *profile.Policy
	env    profile.Environ
	// last is the latest value. It can be read while the command runs.
	last atomic.Pointer[string]

	mu      sync.Mutex
	ran     time.Time
	err     error
	doubted atomic.Bool
}

func (v *Vault) openSource(m profile.Mask, env profile.Environ) error {
	args, err := commandWords(m.Command, v.policy.Places.Home)
	if err != nil {
		return invalid(m.Rule, err, "for a pipeline or a variable, write sh -c '...'")
	}
	sites := v.policy.CommandSites(m)
	l := newLogin(strings.Repeat("x", unknownPlaceholder), sites)
	l.real, l.source = "", &source{Rule: m.Rule, args: args, policy: v.policy, env: env}
	v.logins, v.Env = append(v.logins, l), append(v.Env, m.Text+"="+l.fake)
	fmt.Fprintf(v.sum, "%q %q %v\n", m.Text, m.Command, sites)
	return nil
}

// commandWords splits a program and its arguments as a shell would, and refuses all else that a shell could do.
func commandWords(command, home string) (args []string, err error) {
	words, ok := shell.Fields(command)
	if !ok {
		return nil, errors.New("command is not one program with plain arguments")
	}
	for _, word := range words {
		args = append(args, fspath.ExpandHome(word, home))
	}
	return args, nil
}

func (s *source) known() string {
	if value := s.last.Load(); value != nil {
		return *value
	}
	return ""
}

func (s *source) doubt() { s.doubted.Store(true) }

func (s *source) get(ctx context.Context) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if (s.known() == "" || s.doubted.Load()) && time.Since(s.ran) > retryAfter {
		value, err := s.run(ctx)
		if s.ran, s.err = time.Now(), nil; err != nil {
			s.err = &profile.Error{Err: fmt.Errorf("the command of %v: %w", s.Rule, err), Hint: "run it outside the sandbox to see why"}
		} else {
			s.last.Store(&value)
			s.doubted.Store(false)
		}
	}
	return s.known(), s.err
}

// run gives none of the command's output in an error, since the sandbox is told of that.
func (s *source) run(ctx context.Context) (string, error) {
	// It runs in the root directory, where no project can have left configuration for it.
	env, outside := s.policy.SafePath(s.env), *s.policy
	outside.Places.Dir = "/"
	path, err := outside.FindProgram(env, s.args[0])
	if err != nil {
		return "", err
	} else if path == "" {
		return "", fmt.Errorf("%s was not found where no sandboxed command can write", s.args[0])
	}
	for _, arg := range s.args[1:] {
		if filepath.IsAbs(arg) && outside.Tamperable(arg) {
			return "", fmt.Errorf("a sandboxed command could have written %s", arg)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	var printed boundedText
	cmd := exec.CommandContext(ctx, path, s.args[1:]...)
	// A session of its own keeps it off the terminal, which the sandboxed command is using.
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.SysProcAttr = "/", env, &printed, &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel, cmd.WaitDelay = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }, time.Second
	err = cmd.Run()
	switch value := strings.TrimSpace(strings.TrimPrefix(string(printed), "\ufeff")); {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return "", fmt.Errorf("it did not end within %v", commandTimeout)
	case len(printed) > maxPrinted:
		return "", fmt.Errorf("it printed more than %d KiB", maxPrinted>>10)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay): // it may have started an agent that lives on
		return "", err
	case value == "" || strings.ContainsFunc(value, unicode.IsControl):
		return "", errors.New("it did not print one line")
	default:
		return value, nil
	}
}

// boundedText takes no more once it has over maxPrinted bytes.
type boundedText []byte

func (b *boundedText) Write(p []byte) (int, error) {
	if *b = append(*b, p...); len(*b) > maxPrinted {
		return 0, errors.ErrUnsupported
	}
	return len(p), nil
}
