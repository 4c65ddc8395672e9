package proc

import (
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
)

// These are for a subreaper, whose descendants stay so whatever they do, in the PID namespace that /proc shows.

// IsOffspring reports whether a process or thread descends from this process. One that has yet to be reaped does.
func IsOffspring(pid int) bool {
	for self := os.Getpid(); pid > 1; {
		_, fields := statFields(pid)
		if len(fields) < 2 {
			return false
		}
		if pid, _ = strconv.Atoi(fields[1]); pid == self { // the kernel wrote it
			return true
		}
	}
	return false
}

// Offspring returns this process's descendants. It may miss one that has just been born or orphaned. Unlike
// [Descendants] it looks at no other process, so it is quick enough to catch one that keeps forking and ending.
func Offspring() (found []int) {
	if _, err := os.Stat("/proc/thread-self/children"); err != nil { // a kernel can be built without it
		return slices.Collect(maps.Keys(Descendants()))
	}
	found = []int{os.Getpid()}
	for i := 0; i < len(found); i++ {
		threads, _ := os.ReadDir(path(found[i], "task")) // it may have ended
		for _, thread := range threads {
			children, _ := os.ReadFile(path(found[i], "task/"+thread.Name()+"/children"))
			for word := range strings.FieldsSeq(string(children)) {
				if child, err := strconv.Atoi(word); err == nil {
					found = append(found, child)
				}
			}
		}
	}
	return found[1:]
}
