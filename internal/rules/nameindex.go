package rules

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"
)

// A nameIndex holds a value for each of many components, and finds those that a name fits without trying each.
type nameIndex[T any] struct {
	literals map[string]*T
	globs    *sieve[T]
}

// A sieve is a trie of the literal text in globs, with a gap for each wildcard. A gap takes any text, so for
// "?" and "[..]" it lets through more names than fit, and [MatchName] has the last word.
type sieve[T any] struct {
	// Each of bytes leads to the child at the same index.
	bytes    []byte
	children []*sieve[T]
	gap      *sieve[T]
	ending   []*sieved[T]
}

type sieved[T any] struct {
	component string
	// exact is set if "*" is the only wildcard, so that every name which gets here fits.
	exact bool
	value T
}

// literal returns the place of the value for one name, whatever characters that holds.
func (x *nameIndex[T]) literal(name string) *T {
	if x.literals == nil {
		x.literals = map[string]*T{}
	}
	if x.literals[name] == nil {
		x.literals[name] = new(T)
	}
	return x.literals[name]
}

// component returns the place of the value for one component of a glob.
func (x *nameIndex[T]) component(component string) *T {
	if !IsGlob(component) {
		return x.literal(component)
	}
	at, exact, inGap := made(&x.globs), true, false
	for rest := component; rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		if r == '[' {
			size = classSize(rest)
		}
		// Any invalid byte matches any other.
		isGap := r == '*' || r == '?' || r == '[' || r == utf8.RuneError
		if isGap && !inGap {
			at = made(&at.gap)
		}
		for i := 0; !isGap && i < size; i++ {
			at = at.child(rest[i])
		}
		rest, inGap, exact = rest[size:], isGap, exact && (!isGap || r == '*')
	}
	i := slices.IndexFunc(at.ending, func(s *sieved[T]) bool { return s.component == component })
	if i < 0 {
		i, at.ending = len(at.ending), append(at.ending, &sieved[T]{component: component, exact: exact})
	}
	return &at.ending[i].value
}

// classSize returns the length of the "[..]" that starts s. Its first member may be "]".
func classSize(s string) int {
	first := len(s) - len(strings.TrimLeft(s[1:], "!^"))
	if end := strings.IndexByte(s[min(first+1, len(s)):], ']'); end >= 0 {
		return first + end + 2
	}
	return len(s)
}

func (s *sieve[T]) child(b byte) *sieve[T] {
	i := bytes.IndexByte(s.bytes, b)
	if i < 0 {
		i, s.bytes, s.children = len(s.bytes), append(s.bytes, b), append(s.children, new(sieve[T]))
	}
	return s.children[i]
}

// find appends the values of the components that name fits.
func (x *nameIndex[T]) find(name string, found []T) []T {
	if value := x.literals[name]; value != nil {
		found = append(found, *value)
	}
	if x.globs == nil {
		return found
	}
	// A gap is listed once, with the first offset at which it is reached, since it may end at any later one.
	type opening struct {
		*sieve[T]
		from int
	}
	var room [usualLive]opening
	open := append(room[:0], opening{x.globs, 0})
	for n := 0; n < len(open); n++ {
		for start := open[n].from; start <= len(name) && (n > 0 || start == 0); start++ {
			for at, i := open[n].sieve, start; ; i++ {
				if gap := at.gap; gap != nil && !slices.ContainsFunc(open, func(o opening) bool { return o.sieve == gap }) {
					open = append(open, opening{gap, i})
				}
				if i == len(name) {
					found = at.confirm(name, found)
					break
				}
				next := bytes.IndexByte(at.bytes, name[i])
				if next < 0 {
					break
				}
				at = at.children[next]
			}
		}
	}
	return found
}

func (s *sieve[T]) confirm(name string, found []T) []T {
	for _, e := range s.ending {
		if e.exact || MatchName(e.component, name) {
			found = append(found, e.value)
		}
	}
	return found
}
