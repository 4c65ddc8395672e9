package early

import (
	"errors"
	"os"
	"syscall"

	"sbx/internal/linux/forkinit"
)

// startSandbox starts bubblewrap if this looks like a one-shot run, which would do the same as soon as it had read its flags.
func startSandbox() {
	if len(os.Args) < 3 || os.Args[1] != "run" {
		return
	}
	for _, arg := range os.Args[2:] {
		if arg == "--" {
			break
		} else if hasPrefix(arg, "--keep") || hasPrefix(arg, "--as-shell") {
			return
		}
	}
	if mark, err := syscall.Open("/dev/.sbx", syscall.O_RDONLY|syscall.O_CLOEXEC, 0); !errors.Is(err, syscall.ENOENT) { // see mount.IsInside
		syscall.Close(mark)
		return
	}
	for path, start, end := os.Getenv("PATH")+":", 0, 0; end < len(path); end++ {
		if path[end] != ':' {
			continue
		}
		const executable = 1 // X_OK
		if file := path[start:end] + "/bwrap"; syscall.Access(file, executable) == nil {
			if file == forkinit.Usual.Path {
				forkinit.Ahead(forkinit.Usual)
			}
			return
		}
		start = end + 1
	}
}

// hasPrefix stands in for package strings, which imports unicode.
func hasPrefix(s, prefix string) bool { return s[:min(len(s), len(prefix))] == prefix }

// Undo ends a sandbox that was started for nothing, so that sbx leaves no orphan.
func Undo() { forkinit.Abandon() }
