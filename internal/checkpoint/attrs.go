package checkpoint

import "unique"

// Attrs are extended attributes, encoded. Few entries have any, and every
// entry of a workspace is in memory at once, so they take one word.
type Attrs struct{ encoded unique.Handle[string] }

func attrsOf(encoded []byte) Attrs {
	if len(encoded) == 0 {
		return Attrs{}
	}
	return Attrs{unique.Make(string(encoded))}
}

func (a Attrs) text() string {
	if a == (Attrs{}) {
		return ""
	}
	return a.encoded.Value()
}
