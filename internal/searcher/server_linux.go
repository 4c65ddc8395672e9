package searcher

import (
	"os"
	"runtime/debug"
	"time"

	"sbx/internal/backend"
	"sbx/internal/linux/resident"
	"sbx/internal/proc"
	"sbx/internal/rules"
)

func init() { backend.RoleSearch.Serve(3, serve) }

const (
	// firstQueryFD is a channel from the run that has started the searcher.
	firstQueryFD = resident.OwnFD
	// beat is how often a searcher tells a waiting run that it is at work.
	beat = 50 * time.Millisecond
	// tick is how soon it notices that it is no longer needed.
	tick = 500 * time.Millisecond
)

// idle is how long a searcher outlasts its last query, which is as long as a kept sandbox does by default. Tests change it.
var idle = 5 * time.Minute

// serve is a searcher's whole life. Its arguments are the path of its socket, the [rules.Query.Record] that it serves, and idle.
func serve(args []string) error {
	socket, record := args[0], args[1]
	linger, err := time.ParseDuration(args[2])
	if err != nil {
		return err
	}
	listener, err := resident.Inherit(socket, 1)
	if err != nil {
		return err
	}
	defer listener.Close()
	first, err := backend.InheritChannel(firstQueryFD)
	if err != nil {
		return err
	}
	proc.SetName("sbx-searcher")
	debug.SetGCPercent(25) // nearly all that it has is the tree, which stays
	go answer(first, record)
	// The names in a hidden directory are no sandbox's to know, and a run with another view would get wrong answers.
	own := viewOf(os.Getpid())
	admits := func(pid int) bool { return own != "" && viewOf(pid) == own }
	// It does not wait for a search to end, since one may have hung. A run that is cut off makes its own.
	for last := time.Now(); time.Since(last) < linger && listener.IsReachable(); {
		if channel := listener.Accept(tick, admits); channel != nil {
			last = time.Now()
			go answer(channel, record)
		}
	}
	return nil
}

// answer serves one run. The search has a goroutine of its own, so a run that has been stopped holds up no other.
func answer(channel *backend.Channel, record string) {
	defer channel.Close()
	q, _, err := backend.Receive[rules.Query](channel)
	if err != nil || q.Record() != record { // so no client chooses where it writes
		return
	}
	done := make(chan reply, 1)
	go func() {
		done <- replyWith(q.Watch(), q)
		proc.Worked()
	}()
	for r := (reply{}); !r.Done && err == nil; err = backend.Send(channel, r) {
		select {
		case r = <-done:
		case <-time.After(beat):
		}
	}
}
