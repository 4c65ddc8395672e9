package rules

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync/atomic"
)

// A tree holds many patterns, which share the components that they start with. A path is
// matched against all of them at once, at a cost that does not grow with their number.
// Each node stands for the components that lead to it from "/".
type tree struct {
	next nameIndex[*tree]
	// deep follows "**". Such a node repeats: it stays live whatever the name.
	deep    *tree
	repeats bool
	// passing are the rules whose pattern leads here, and ending those of them that go no further.
	passing []passage
	ending  []passage
}

// A passage is a rule's way through one node.
type passage struct {
	rule *FileRule
	// rest is the glob that is still to be matched.
	rest []string
	// order is the rule's place among those of its tree.
	order int
}

func (t *tree) add(r *FileRule, p Pattern) {
	order := len(t.passing)
	pass := func(rest []string) { t.passing = append(t.passing, passage{r, rest, order}) }
	pass(p.Glob)
	for name := range strings.FieldsFuncSeq(p.Base, isSlash) {
		t = made(t.next.literal(name))
		pass(p.Glob)
	}
	for i, component := range p.Glob {
		if component == "**" {
			t = made(&t.deep)
			t.repeats = true
		} else {
			t = made(t.next.component(component))
		}
		pass(p.Glob[i+1:])
	}
	t.ending = append(t.ending, passage{r, nil, order})
}

func isSlash(r rune) bool { return r == '/' }

func made[T any](at **T) *T {
	if *at == nil {
		*at = new(T)
	}
	return *at
}

// enter adds t to the live nodes, with those that "**" reaches from it by matching nothing.
func (t *tree) enter(live []*tree) []*tree {
	for ; t != nil && !slices.Contains(live, t); t = t.deep {
		live = append(live, t)
	}
	return live
}

// advance appends to next the nodes that are live after one more name.
func advance(live []*tree, name string, next []*tree) []*tree {
	var room [usualLive]*tree
	for _, t := range live {
		if t.repeats {
			next = t.enter(next)
		}
		for _, child := range t.next.find(name, room[:0]) {
			next = child.enter(next)
		}
	}
	return next
}

// usualLive is as many nodes as fit without an allocation.
const usualLive = 8

// follow returns the nodes that are live at the end of a clean, absolute path.
func (t *tree) follow(path string) []*tree {
	live := t.enter(nil)
	for name := range strings.FieldsFuncSeq(path, isSlash) {
		live = advance(live, name, nil)
	}
	return live
}

// A hit is a rule that matches the first depth bytes of a path.
type hit struct {
	passage
	depth int
}

// hits returns the rules that cover path, in their order, each with its deepest match. A nil tree has none.
func (t *tree) hits(path string) (found []hit) {
	var a, b [usualLive]*tree
	live, spare := t.enter(a[:0]), b[:0]
	for end := 0; len(live) > 0 && end+1 < len(path); {
		name, _, _ := strings.Cut(path[end+1:], "/")
		end += 1 + len(name)
		live, spare = advance(live, name, spare[:0]), live
		for _, node := range live {
			for _, p := range node.ending {
				if !p.rule.spares(path[:end]) {
					found = append(found, hit{p, end})
				}
			}
		}
	}
	slices.Reverse(found)
	slices.SortStableFunc(found, func(a, b hit) int { return a.order - b.order })
	return slices.CompactFunc(found, func(a, b hit) bool { return a.order == b.order })
}

// manyGlobs is how many make it quicker to remember a path's hits than to find them again.
const manyGlobs = 32

// recentHits remembers some answers of one tree, since one call of a command's brings many questions about its path and its directory.
type recentHits struct {
	seed  maphash.Seed
	slots [256]atomic.Pointer[answer]
}

type answer struct {
	path string
	// rules is how many the tree had.
	rules int
	hits  []hit
}

// hits is [tree.hits]. A nil recentHits remembers nothing.
func (r *recentHits) hits(t *tree, path string) []hit {
	if r == nil {
		return t.hits(path)
	}
	slot := &r.slots[maphash.String(r.seed, path)%uint64(len(r.slots))]
	a := slot.Load()
	if a == nil || a.path != path || a.rules != len(t.passing) {
		a = &answer{strings.Clone(path), len(t.passing), t.hits(path)}
		slot.Store(a)
	}
	return a.hits
}
