package integration

import "testing"

// A Mac's volumes take no such name.
func TestExpectationsOnNamesThatAreNotUTF8(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("open\xff", "text")
	w.write("closed\xff", "text")
	w.write("file", `allow read $'open\xff'`+"\n"+`deny read $'closed\xff'`)
	// A name that reached the probe mangled would not exist, and its line would say "not tried".
	w.sbx("test", "--deny-read", "closed\xff", "file").ok().out("open\\xff'\nok ").out("closed\\xff'\n2 passed")
}
