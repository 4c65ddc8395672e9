package vouch

import (
	"os"
	"slices"
	"sync"

	"sbx/internal/git"
	"sbx/profile"
)

// maxCommits is how far back the search goes from the tips of one look.
const maxCommits = 5000

// A History answers for the workspace's repository.
type History struct {
	*git.Objects
	// looks are the runs of the ledger's lines that have one kind.
	looks [][]line
	// record returns the file with storedSuffix.
	record func() []byte
}

// Open reads the ledger of a repository. Without one, nothing is vouched for.
func Open(places profile.Places, repo git.Repo) *History {
	h := &History{Objects: git.OpenObjects(repo.CommonDir)}
	ledger := ledgerOf(places, repo.CommonDir)
	h.record = sync.OnceValue(func() []byte {
		data, _ := os.ReadFile(ledger + storedSuffix) // then it is too short for the ledger
		return data
	})
	lines, _ := readLedger(ledger) // the rest could only add to what is vouched for
	for i, l := range lines {
		if i == 0 || l.kind != lines[i-1].kind {
			h.looks = append(h.looks, nil)
		}
		h.looks[len(h.looks)-1] = append(h.looks[len(h.looks)-1], l)
	}
	return h
}

// Vouches reports whether the user's commits had this version of a file before any of a command's did.
// A commit of the user's on top of a command's, or made from one, does not make that one's files the user's.
func (h *History) Vouches(path string, version git.Item) bool {
	seen := map[string]bool{}
	var commands []byte
	for _, look := range h.looks {
		var queue []string
		for _, l := range look {
			queue = append(queue, l.object)
		}
		switch kind := look[0].kind; kind {
		case original, byUser:
			if found, _ := h.search(queue, seen, path, version, kind == byUser); found != "" {
				return !slices.ContainsFunc(h.Route(found, path), func(name string) bool { return hasObject(commands, name) })
			}
		case byCommand:
			// A command can hide what it has committed, by removing an object.
			if found, whole := h.search(queue, seen, path, version, false); found != "" || !whole {
				return false
			}
		case stored:
			var ok bool
			if commands, ok = storedBy(h.record(), look[len(look)-1]); !ok {
				return false
			}
		case staged:
			if slices.Contains(queue, version.Object) {
				return false
			}
		}
	}
	return false
}

// search returns a commit with the version, of those that queue leads to and that have not been seen. With
// brought, only one that none of its parents agrees with counts. whole is false if any was left out.
func (h *History) search(queue []string, seen map[string]bool, path string, version git.Item, brought bool) (found string, whole bool) {
	has := func(name string) (bool, error) {
		c, err := h.Commit(name)
		if err != nil {
			return false, err
		}
		item, err := h.At(c, path)
		return item == version, err
	}
	mayHave := func(name string) bool { ok, err := has(name); return ok || err != nil }
	whole = true
	for count := 0; len(queue) > 0 && count < maxCommits; queue = queue[1:] {
		if seen[queue[0]] {
			continue
		}
		seen[queue[0]] = true
		count++
		ok, err := has(queue[0])
		c, _ := h.Commit(queue[0]) // err says if it is missing
		if ok && (!brought || !slices.ContainsFunc(c.Parents, mayHave)) {
			return queue[0], whole
		}
		whole = whole && err == nil
		queue = append(queue, c.Parents...)
	}
	return "", whole && len(queue) == 0
}
