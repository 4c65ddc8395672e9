package listing

// There is never a watcher: macOS tells of changes to a tree only some time after they were made.
type (
	watcher struct{}
	handle  uint8
)

func newWatcher(string) *watcher { return nil }

func (*watcher) hasRoomOn(uint64) bool { return false }
func (*watcher) add(*Dir, int)         {}
func (*watcher) forget(*Dir)           {}
func (*watcher) catchUp(*Dir) bool     { return false }
func (*watcher) close()                {}
