package hook

import (
	"errors"

	"sbx/internal/permit"
	"sbx/internal/vetted"
	"sbx/profile"
)

// vetter returns [permit.Judge.Vet] for an event's calls.
func vetter(policy *profile.Policy, referred referrals) func(path string, edits bool) error {
	record := func(path string, edits bool) error {
		return vetted.Record(policy.Places.Runs(), policy.Files.Rules, vetted.Path{Name: path, Edits: edits})
	}
	return func(path string, edits bool) error {
		err := record(path, edits)
		for _, r := range referred {
			if err != nil || r.path != path {
				continue
			}
			// The links in a layer are not at that path out here, so one that came before the record has yet to be seen.
			if now, _, _ := r.Follow(permit.Call{Subject: path}); now != path {
				err = errors.New("a command has just changed where " + path + " leads")
			} else if !edits { // an edit has to name the file itself
				err = record(r.given, false)
			}
		}
		return err
	}
}
