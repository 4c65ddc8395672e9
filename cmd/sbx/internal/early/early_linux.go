package early

import (
	"cmp"
	"errors"
	"os"
	"syscall"

	"sbx/internal/linux/forkinit"
)

// startSandbox starts init, or the bubblewrap around it, if this looks like a one-shot run, which would do the same as soon as it had read its flags.
func startSandbox() {
	if len(os.Args) < 3 || os.Args[1] != "run" {
		return
	}
	bare := false
	for i, arg := range os.Args[2:] {
		if arg == "--" {
			break
		} else if hasPrefix(arg, "--keep") || hasPrefix(arg, "--as-shell") {
			return
		}
		bare = bare || arg == "--backend=landlock" || arg == "landlock" && os.Args[i+1] == "--backend"
	}
	if mark, err := syscall.Open("/dev/.sbx", syscall.O_RDONLY|syscall.O_CLOEXEC, 0); !errors.Is(err, syscall.ENOENT) { // see mount.IsInside
		syscall.Close(mark)
		return
	}
	switch found := bubblewrap(); {
	case bare || found == "" || syscall.Unshare(0) != nil: // see bwrap.MayStart
		forkinit.Ahead(forkinit.Bare(forkinit.LandlockABI()))
	case found == forkinit.Usual.Path:
		forkinit.Ahead(forkinit.Usual)
	}
}

// bubblewrap returns the first on the PATH, or "".
func bubblewrap() string {
	for path, start, end := cmp.Or(os.Getenv("PATH"), "/usr/bin:/bin")+":", 0, 0; end < len(path); end++ {
		if path[end] != ':' {
			continue
		}
		const executable = 1 // X_OK
		if file := path[start:end] + "/bwrap"; syscall.Access(file, executable) == nil {
			return file
		}
		start = end + 1
	}
	return ""
}

// hasPrefix stands in for package strings, which imports unicode.
func hasPrefix(s, prefix string) bool { return s[:min(len(s), len(prefix))] == prefix }

// Undo ends a sandbox that was started for nothing, so that sbx leaves no orphan.
func Undo() { forkinit.Abandon() }
