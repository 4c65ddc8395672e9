package early

func startSandbox() {}

// Undo has nothing to undo.
func Undo() {}
