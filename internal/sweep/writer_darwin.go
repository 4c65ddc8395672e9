package sweep

// hasWriter cannot tell on macOS, which has no leases for programs like this one.
func hasWriter(string) bool { return false }
