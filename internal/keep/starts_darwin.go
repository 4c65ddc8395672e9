package keep

// starts is never made: macOS tells an ordinary process nothing of other programs' starts.
type starts struct{}

func watchStarts() *starts { return nil }

func (*starts) each(func()) {}
func (*starts) take() bool  { return true }
