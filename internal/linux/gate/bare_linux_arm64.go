package gate

// No call has these numbers.
const oldMkdir, oldSymlink = -1, -2

// serveBareOld has nothing to serve: arm64 has only the calls that take a directory.
func (r *request) serveBareOld() (answer, bool) { return pass, false }
