package checkpoint

// Extended attributes are not recorded on macOS, where the system rewrites them as files are used.

func readAttrs(int) Attrs { return Attrs{} }

func writeAttrs(int, Attrs) error { return nil }
