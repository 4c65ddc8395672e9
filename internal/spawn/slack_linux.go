package spawn

import (
	"os"
	"strconv"
	"syscall"
	"time"
)

// A Slack is how late the kernel may let a thread's timers be. Threads and children inherit it.
//
// With the usual 50 µs, the Go runtime's monitor thread takes a tenth of a process's time.
type Slack time.Duration

// startSlack is what init has while it starts.
const startSlack = Slack(250 * time.Microsecond)

func currentSlack() Slack {
	slack, _, _ := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_GET_TIMERSLACK, 0, 0) // cannot fail
	return Slack(slack)
}

// Set applies s to the calling thread. 0 is the value that the thread began with.
func (s Slack) Set() {
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, uintptr(s), 0) // it only costs time
}

// SetEverywhere applies s to every thread of the process, which needs CAP_SYS_NICE.
func (s Slack) SetEverywhere() {
	threads, _ := os.ReadDir("/proc/self/task") // a failure only costs time
	for _, t := range threads {
		_ = os.WriteFile("/proc/"+t.Name()+"/timerslack_ns", []byte(strconv.Itoa(int(s))), 0)
	}
}
