package profile

import (
	"cmp"
	"slices"

	"sbx/internal/jsonfile"
	"sbx/internal/settings"
)

// takeMisplacedDenies adds those under a top-level key that belongs further in, such as "filesystem", or that is
// a misspelt "sandbox" or "permissions". It reports whether there are any. All else under such a key stays ignored.
func (s *source) takeMisplacedDenies(doc *jsonfile.Document, key string) (bool, error) {
	if key == "sandbox" || key == "permissions" || key == "deny" && doc.Find(key).Value.Kind() != '[' {
		return false, nil
	}
	m := misplaced{doc: doc, key: key}
	files, network, secrets := &s.Sandbox.Filesystem, &s.Sandbox.Network, &s.Sandbox.Credentials
	take(&m, &files.DenyRead, nil, "sandbox", "filesystem", "denyRead")
	take(&m, &files.DenyWrite, nil, "sandbox", "filesystem", "denyWrite")
	take(&m, &network.DeniedDomains, nil, "sandbox", "network", "deniedDomains")
	take(&m, &s.Permissions.Deny, nil, "permissions", "deny")
	if key != "deny" { // which alone is taken for that of "permissions"
		take(&m, &files.Deny, nil, "sandbox", "filesystem", "deny")
		take(&m, &network.Deny, nil, "sandbox", "network", "deny")
	}
	if key != "files" && key != "envVars" { // which may be another program's
		take(&m, &secrets.Files, func(e jsonfile.At[settings.SecretFile]) bool { return e.Value.Mode != "deny" }, "sandbox", "credentials", "files")
		take(&m, &secrets.EnvVars, func(e jsonfile.At[settings.SecretVar]) bool { return e.Value.Mode != "deny" }, "sandbox", "credentials", "envVars")
	}
	return m.found, m.err
}

// misplaced is one top-level key that is being searched for denies. It keeps the first error.
type misplaced struct {
	doc   *jsonfile.Document
	key   string
	found bool
	err   error
}

// take adds to the list that belongs at path, if the key stands for a step of that. skips, if set, picks entries that deny nothing.
func take[T any](m *misplaced, list *[]T, skips func(T) bool, path ...string) {
	at := slices.Index(path, m.key)
	if at < 0 && m.doc.Has(append([]string{m.key}, path[1:]...)...) && jsonfile.DidYouMean(m.key, path[:1]) != "" {
		at, path[0] = 0, m.key
	}
	if at < 0 || !m.doc.Has(path[at:]...) {
		return
	}
	var more []T
	m.err = cmp.Or(m.err, new(jsonfile.Decoder).DecodeAt(m.doc, &more, path[at:]...))
	if skips != nil {
		more = slices.DeleteFunc(more, skips)
	}
	*list, m.found = append(*list, more...), m.found || len(more) > 0
}
