package proc

import (
	"runtime/debug"
	"sync"
	"time"
)

// restAfter is longer than the pauses in a burst of commands.
const restAfter = 2 * time.Second

var rest = sync.OnceValue(func() *time.Timer { return time.AfterFunc(restAfter, debug.FreeOSMemory) })

// Worked has this process give back its garbage once it has not been called for a while. Go would keep megabytes for minutes.
func Worked() { rest().Reset(restAfter) }
