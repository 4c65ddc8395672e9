package profile

import "reflect"

// Equal reports whether two policies say the same, and for the same reasons. The environments that they were loaded with do not count.
func (p *Policy) Equal(other *Policy) bool {
	a, b := *p, *other
	a.Files, a.env, b.Files, b.env = Files{}, nil, Files{}, nil
	return p.Files.Equal(&other.Files) && reflect.DeepEqual(&a, &b)
}
