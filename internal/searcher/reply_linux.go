package searcher

import "sbx/internal/rules"

// A reply that is not Done only shows that the searcher has not been stopped.
type reply struct {
	Done    bool
	Matches []match
}

// A match is a [rules.Match] whose Rule, which the client knows by its address, is an index in the query's globs instead.
type match struct {
	rules.Match
	Glob int
}

func replyWith(matches []rules.Match, q rules.Query) reply {
	index := make(map[*rules.FileRule]int, len(q.Globs))
	for i, glob := range q.Globs {
		index[glob] = i
	}
	r := reply{Done: true}
	for _, m := range matches {
		glob := index[m.Rule]
		m.Rule = nil
		r.Matches = append(r.Matches, match{m, glob})
	}
	return r
}

func (r reply) matchesOf(q rules.Query) (matches []rules.Match) {
	for _, m := range r.Matches {
		m.Rule = q.Globs[m.Glob]
		matches = append(matches, m.Match)
	}
	return matches
}
