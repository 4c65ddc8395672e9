package proc

import (
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

func path(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// Identify returns a running process, and its parent's number.
func Identify(pid int) (id Identity, parent int, ok bool) {
	p, ok := stat(pid)
	return Identity{p.PID, p.started}, p.Parent, ok
}

// statFields returns a process's name and the fields that follow it in proc_pid_stat(5), or nothing if it has ended.
func statFields(pid int) (name string, fields []string) {
	data, _ := os.ReadFile(path(pid, "stat"))
	_, rest, _ := strings.Cut(string(data), "(")
	end := strings.LastIndexByte(rest, ')')
	return rest[:max(end, 0)], strings.Fields(rest[end+1:])
}

func stat(pid int) (p Process, ok bool) {
	const stateAt, parentAt, groupAt, sessionAt, startedAt = 0, 1, 2, 3, 19
	_, fields := statFields(pid)
	if len(fields) <= startedAt || fields[stateAt] == "Z" {
		return p, false
	}
	number := func(at int) int {
		n, _ := strconv.Atoi(fields[at]) // the kernel wrote it
		return n
	}
	return Process{pid, number(parentAt), number(groupAt), number(sessionAt), pid, uint64(number(startedAt))}, true
}

// addUnseen lists the processes, and reports whether a new one had ended.
func (t Table) addUnseen(seen map[int]bool) (missed bool) {
	entries, _ := os.ReadDir("/proc") // what cannot be listed cannot be told of
	for _, e := range entries {
		pid, err := strconv.Atoi(e.Name())
		if err != nil || seen[pid] {
			continue
		}
		seen[pid] = true
		if p, ok := stat(pid); ok {
			t[pid] = p
		} else {
			missed = true
		}
	}
	return missed
}

// Args returns the command line of a process, or nil.
func Args(pid int) []string {
	data, _ := os.ReadFile(path(pid, "cmdline")) // empty if it has ended
	if len(data) == 0 {
		return nil
	}
	return strings.Split(strings.TrimRight(string(data), "\x00"), "\x00")
}

// Args returns the process's command line, or nil if it is ending. In the middle of an exec it has only a name.
func (p Process) Args() []string {
	if args := Args(p.listed); args != nil {
		return args
	}
	const flagsAt, exiting = 6, 0x4 // PF_EXITING
	name, fields := statFields(p.listed)
	if len(fields) <= flagsAt {
		return nil
	} else if flags, err := strconv.ParseUint(fields[flagsAt], 10, 64); err != nil || flags&exiting != 0 {
		return nil
	}
	return []string{name}
}

// Path returns that of one of the process's files in /proc.
func (p Process) Path(name string) string { return path(p.listed, name) }

// Descendants returns those of this process.
func Descendants() Table {
	self := status("/proc/self/status")
	depth := len(self["NSpid"]) - 1 // /proc numbers a process once for each namespace, from its own inwards
	if depth < 0 {
		return nil
	}
	entries, _ := os.ReadDir("/proc") // what cannot be listed cannot be told of
	all, own := Table{}, map[int]int{self["NSpid"][0]: self["NSpid"][depth]}
	for _, e := range entries {
		listed, err := strconv.Atoi(e.Name())
		if err != nil {
			continue
		}
		if s := status(path(listed, "status")); len(s["NSpid"]) > depth && len(s["NSpgid"]) > depth && len(s["NSsid"]) > depth && len(s["PPid"]) > 0 {
			all[listed], own[listed] = Process{listed, s["PPid"][0], s["NSpgid"][depth], s["NSsid"][depth], listed, 0}, s["NSpid"][depth]
		}
	}
	found := Table{}
	for _, p := range all.Beneath(func(p Process) bool { return p.Parent == self["NSpid"][0] }) {
		p.PID, p.Parent = own[p.PID], own[p.Parent]
		found[p.PID] = p
	}
	return found
}

// status returns the numbers that relate a process to others, or none if it has ended.
func status(file string) map[string][]int {
	data, _ := os.ReadFile(file)
	if strings.Contains(string(data), "\nState:\tZ") && strings.Contains(string(data), "\nThreads:\t1\n") {
		return nil
	}
	numbers := map[string][]int{}
	for line := range strings.Lines(string(data)) {
		if name, values, _ := strings.Cut(line, ":"); name == "PPid" || strings.HasPrefix(name, "NS") {
			for word := range strings.FieldsSeq(values) {
				n, _ := strconv.Atoi(word) // the kernel wrote it
				numbers[name] = append(numbers[name], n)
			}
		}
	}
	return numbers
}

// View identifies the file system that a process sees. It is "" if this process may not know.
func View(pid int) string {
	namespace, _ := os.Readlink(path(pid, "ns/mnt"))
	return namespace
}

// raiseFileLimit leaves Go to put back the first one for an exec. A process cannot pass descriptors while
// its user has more than that limit on their way, and each running sandbox keeps a few so.
func raiseFileLimit() {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // it exists
	limit.Cur = max(limit.Cur, limit.Max-1)        // as Go has it
	_, _, _ = unix.RawSyscall6(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, uintptr(unsafe.Pointer(&limit)), 0, 0, 0)
}

func nice() int {
	priority, _ := unix.Getpriority(unix.PRIO_PROCESS, 0) // cannot fail for this process
	return 20 - priority                                  // as the system call gives it
}

// SetName gives the calling thread, and so the process if that is its first, a name for ps.
func SetName(name string) {
	text := append([]byte(name), 0)
	_, _, _ = unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_NAME, uintptr(unsafe.Pointer(&text[0])), 0) // it cannot fail
}
