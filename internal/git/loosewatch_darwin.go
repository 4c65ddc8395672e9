package git

// A looseWatch would need a descriptor for each directory here, so they are looked at every time.
type looseWatch struct{}

func (*looseWatch) begin(int, []Batch) bool { return false }
func (*looseWatch) isQuiet(string) bool     { return false }
