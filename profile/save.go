package profile

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"

	"sbx/internal/jsonfile"
	"sbx/netproxy/hostport"
)

// SaveAllowedHost allows t in this workspace from now on, by an entry in the
// user's own sbx settings. The rest of that file stays as it is.
func SaveAllowedHost(places Places, t hostport.Target) error {
	if strings.ContainsRune(places.Workspace, utf8.RuneError) {
		return fmt.Errorf("a settings file cannot name the workspace %q, which is not UTF-8", places.Workspace)
	}
	return withHint(jsonfile.Edit(places.userFile(), func(doc *jsonfile.Document) error {
		return doc.Append([]string{"sandbox", "workspaces", places.Workspace, "network", "allowedDomains"}, hujson.String(entryFor(t)))
	}))
}
