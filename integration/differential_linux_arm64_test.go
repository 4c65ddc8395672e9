package integration

// oldCallNumbers is empty: arm64 has only the calls that take a directory.
var oldCallNumbers map[string]int
