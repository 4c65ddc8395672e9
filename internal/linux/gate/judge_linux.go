package gate

import (
	"io/fs"

	"sbx/internal/fspath"
	"sbx/internal/rules"
)

// A Judge knows what some files mean, as a repository's, and so has a say that
// their paths alone cannot give. Many calls ask it at once, each with its
// directory claimed. A method that returns a string gives why it refuses, or "".
type Judge interface {
	// Concerns reports whether a change at path could matter to it. If not, Change may be left out.
	Concerns(path string) bool
	// Opens reports whether the command may write e, although a rule that lets it be removed closes it.
	Opens(e Entry) bool
	// Closes reports whether the command may not write e, as a file of that kind, although the rules would let it.
	Closes(e Entry, kind fspath.Kind) bool
	// Replaces reports whether something may move to such a path, given the end of that path which moves with it.
	Replaces(moved string) bool
	// Pins reports whether e may be neither moved nor replaced.
	Pins(e Entry) bool
	// ObjectsToLink is asked about a link that the rules forbid, and says why. With "" it is harmless after all.
	ObjectsToLink(path, target string) string
	// ObjectsToMove is asked about each directory that moves to where other rules hold, with all that it lists.
	ObjectsToMove(dir Entry, to string, entries []fs.DirEntry) string

	// ObjectsToClosing is asked before a directory loses its owner's right to search it.
	ObjectsToClosing(dir Entry) string

	// MovesWhole is asked about a move that would be refused, and reports whether it loosens nothing after all.
	MovesWhole(from, to Entry) bool

	// Change runs a call that makes or writes e, and Remove one that takes it away. The call reports its success.
	Change(e Entry, call func() bool) string
	Remove(e Entry, call func() bool) string
	// Moved is told that a directory has been renamed, or exchanged with another.
	Moved(from, to string, exchanged bool)

	// Drafts reports whether e is the lock file of a closed file that takes edits which it has reviewed.
	Drafts(e Entry) bool
	// ModeRefused is told that a thread may not change the mode of such a file.
	ModeRefused(thread uint32, e Entry)
	// Review returns what to put at e in place of a thread's draft, and whether e has a mount on it.
	Review(thread uint32, e Entry, draft []byte) (content []byte, mounted bool, why string)
}

// mayWrite reports whether the command may make, change or move a file of this kind at e.
func (r *request) mayWrite(e Entry, kind fspath.Kind) bool {
	open := r.Rules.Access(e.path) == rules.Writable || r.Rules.Removable(e.path) && r.Judge.Opens(e)
	return open && !r.isHosts(e.dir, e.path) && (kind != fspath.Link || !r.Rules.LeadsThrough(e.path)) && !r.Judge.Closes(e, kind)
}

func (r *request) change(e Entry, call func() answer) answer {
	return r.around(r.Judge.Change, e, call)
}
func (r *request) remove(e Entry, call func() answer) answer {
	return r.around(r.Judge.Remove, e, call)
}

func (r *request) around(wrap func(Entry, func() bool) string, e Entry, call func() answer) (a answer) {
	if r.Rules.Layered(e.path) { // where nothing outside looks
		return call()
	} else if why := wrap(e, func() bool { a = call(); return a.errno == 0 }); why != "" {
		return r.refuseFor(e.path, why)
	}
	return a
}

// refuseEntry answers a change that mayWrite has refused.
func (r *request) refuseEntry(e Entry, kind fspath.Kind) answer {
	if kind == fspath.Link && r.Rules.LeadsThrough(e.path) {
		return r.refuseFor(e.path, r.Judge.ObjectsToLink(e.path, ""))
	}
	return r.refuse(e.path)
}
