package rules

import "slices"

// A Query is a walk from the root as plain data, so that another process can make it.
type Query struct {
	Globs []*FileRule
	// Records is as in a [Search].
	Records string
	// Reopening are the patterns of the grants that may open something in a hidden directory.
	Reopening []Pattern
}

func (q Query) search() Search {
	return Search{Records: q.Records, Reopens: func(dir string) bool {
		return slices.ContainsFunc(q.Reopening, func(p Pattern) bool { return p.Reaches(dir) })
	}}
}

// Record is the same for queries that walk the same tree. It is "" for one whose directories are never watched.
func (q Query) Record() string {
	if !isDeep(q.Globs) {
		return ""
	}
	return q.search().record(q.Globs)
}

// Walk returns the matches, sorted by path.
func (q Query) Walk() []Match { return q.search().Walk(q.Globs...) }

// Measure is Walk in a process that will not repeat it. asked counts the directories that a later one must ask whether they have changed.
func (q Query) Measure() (matches []Match, asked int) { return q.search().walk(q.Globs, false) }

// Watch is Walk in a process that will repeat it, and so has the kernel tell it of changes.
func (q Query) Watch() []Match {
	matches, _ := q.search().walk(q.Globs, true)
	return matches
}
