package environ

import (
	"errors"
	"os"
	"os/exec"
	"strings"

	"sbx/profile"
)

// LookPath searches the command's PATH, which it makes this process's own. It
// is for the process inside the sandbox that is about to start the command.
func LookPath(name string, env profile.Environ) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	path, ok := env.Lookup("PATH")
	if !ok {
		path = "/usr/local/bin:/usr/bin:/bin"
	}
	if err := os.Setenv("PATH", path); err != nil {
		return "", err
	}
	found, err := exec.LookPath(name)
	if errors.Is(err, exec.ErrDot) {
		err = nil
	}
	return found, err
}
