package early

import (
	"os"
	"path"

	"sbx/internal/spawn"
)

func init() {
	// Claude Code's line for a command ends in the name of a file, claude-XXXX-cwd. Importing strings would delay this init.
	if len(os.Args) > 1 && (os.Args[1] == "run" || os.Args[1][max(0, len(os.Args[1])-4):] == "-cwd" || path.Base(os.Args[0]) == "sbx-shell") {
		spawn.Early()
	}
}

// Abandon ends the sandbox if no run has taken it.
func Abandon() { spawn.Abandon() }
