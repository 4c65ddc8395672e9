package checkpoint

// Extended attributes are not recorded on macOS, where the system rewrites them as files are used.

func readAttrs(int) string { return "" }

func writeAttrs(int, string) error { return nil }
