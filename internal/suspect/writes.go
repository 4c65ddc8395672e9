package suspect

import (
	"regexp"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/report"
)

// refusedWrites returns the paths that the command has called read-only, and that only the sandbox makes so.
func (f Failure) refusedWrites() (events []report.Event) {
	// A message begins with its program's path, if any, and the file's is quoted or comes before a colon.
	lastPath := regexp.MustCompile(`^(?:.*[ '"‘])?(/[^'"’:\r\n]*)`)
	for line := range strings.Lines(complaints(f.Output.end(), "read-only file system")) {
		said := lastPath.FindStringSubmatch(line)
		if said == nil || fspath.CrossesProc(said[1]) {
			continue
		}
		path := fspath.RealPath(said[1])
		if d := f.Policy.CheckWrite(path); !d.Allowed() && f.Policy.CheckRead(said[1]).Allowed() && fspath.CouldWrite(path) {
			if events = append(events, report.Event{Op: report.Write, Target: path, Decision: d}); len(events) == maxSuspects {
				break
			}
		}
	}
	return events
}
