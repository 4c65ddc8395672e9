package doctor

import "sbx/profile"

func (r *Result) host(*profile.Policy) bool {
	r.add("host", OK, "macOS", "")
	return true
}
