package searcher

import "sbx/internal/rules"

// Walk makes the search itself: macOS tells of changes to a tree only some time after they were made.
func Walk(_ string, q rules.Query) []rules.Match { return q.Walk() }
