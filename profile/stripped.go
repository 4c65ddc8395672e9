package profile

import (
	"strings"

	"sbx/internal/wellknown"
)

// A Stripped is a tool's settings without their secrets, for where no copy can stand in the place of the hidden file.
// With no settings at all, npm and pip would ask the public registry for a private package's name.
type Stripped struct {
	// Variable tells the tool where they are.
	Variable, Content string
}

func (b *builder) strip(f wellknown.MixedFile, text string, secrets []wellknown.Secret) {
	if !f.Redirects || strings.Contains(text, "\x00") {
		return
	}
	var kept strings.Builder
	done := 0
	for _, s := range secrets {
		kept.WriteString(text[done:s.Start])
		done = s.End
	}
	b.Credentials.Defaults.Stripped = append(b.Credentials.Defaults.Stripped, Stripped{f.Moved.Variable, kept.String() + text[done:]})
}
