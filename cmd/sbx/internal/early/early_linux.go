package early

import (
	"os"
	"path"

	"sbx/internal/spawn"
)

func init() {
	if len(os.Args) > 1 && (os.Args[1] == "run" || path.Base(os.Args[0]) == "sbx-shell") {
		spawn.Early()
	}
}

// Abandon ends the sandbox if no run has taken it.
func Abandon() { spawn.Abandon() }
