package profile

// WasWritable reports whether path is, or lies in, a place that some earlier command could write to.
func (p Places) WasWritable(path string) bool { return p.wasWritable(path) }

// PathID is a short name for a path, stable between runs.
func PathID(path string) string { return pathID(path) }
