package remote

import "golang.org/x/sys/unix"

// Places are directories that a sandbox has opened to its commands. A mount or a Landlock rule stands on a directory,
// not on its name. Each is kept open, so that its inode number cannot pass to its successor.
type Places struct{ held map[string]int }

// Hold adds those of the paths that are directories, and that it lacks.
func (p *Places) Hold(paths []string) {
	if p.held == nil {
		p.held = map[string]int{}
	}
	for _, path := range paths {
		if _, held := p.held[path]; held {
			continue
		}
		if fd, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
			p.held[path] = fd
		}
	}
}

// Replaced returns one that is no longer at its path, or "", and whether any has been moved and not removed.
func (p *Places) Replaced() (gone string, moved bool) {
	for path, fd := range p.held {
		var held, named unix.Stat_t
		if unix.Fstat(fd, &held) != nil || unix.Lstat(path, &named) != nil || held.Dev != named.Dev || held.Ino != named.Ino {
			if gone = path; held.Nlink > 0 {
				return path, true
			}
		}
	}
	return gone, false
}

// Close lets go of them all.
func (p *Places) Close() {
	for _, fd := range p.held {
		unix.Close(fd)
	}
}
