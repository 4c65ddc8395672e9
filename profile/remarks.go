package profile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A remark is a notice about something useless in a settings file. It is worth one mention, not
// one for each command. The record of those made has a file for each settings file, named by
// [pathID]. That holds the ID of the content, and then the ID of each remark. Losing it costs one more mention.
const remarksDir = "remarks/1"

// remark adds a notice about a settings file. With no file, as for a flag, it is given every time.
func (p *Policy) remark(file string, n Notice) {
	if _, known := p.remarks[n]; known {
		return
	} else if p.remarks == nil {
		p.remarks = map[Notice]string{}
	}
	p.Notices, p.remarks[n] = append(p.Notices, n), file
}

// News returns the Notices but for the remarks on settings files that an earlier call has returned for the same
// content. With quiet it leaves all of those for a later call.
func (p *Policy) News(quiet bool) []Notice {
	if len(p.remarks) == 0 {
		return p.Notices
	}
	records, changed := map[string][]string{}, map[string][]string{}
	paths := map[string]string{}
	for _, s := range p.sources {
		if s.doc == nil {
			continue
		}
		version, id := pathID(string(s.doc.Bytes())), pathID(s.name)
		if !filepath.IsAbs(s.name) { // it was given inline
			id = version
		}
		path := filepath.Join(p.Places.State, remarksDir, id)
		data, _ := os.ReadFile(path) // there is none before the first mention
		if paths[s.name], records[path] = path, strings.Fields(string(data)); !strings.HasPrefix(string(data), version) {
			records[path] = []string{version}
		}
	}
	news := slices.DeleteFunc(slices.Clone(p.Notices), func(n Notice) bool {
		path, id := paths[p.remarks[n]], pathID(n.Text)
		if path == "" {
			return false
		} else if quiet || slices.Contains(records[path], id) {
			return true
		}
		records[path] = append(records[path], id)
		changed[path] = records[path]
		return false
	})
	for path, ids := range changed {
		_ = os.MkdirAll(filepath.Dir(path), 0o700)
		_ = os.WriteFile(path, []byte(strings.Join(ids, "\n")+"\n"), 0o600)
	}
	return news
}
