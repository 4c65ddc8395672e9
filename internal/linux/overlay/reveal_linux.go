package overlay

import (
	"io/fs"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/layer"
	"sbx/internal/linux/links"
)

// An overlay hides the host's entry behind a whiteout once a command has removed it, and all of the host's
// directory behind an opaque one that a command has made. Both would also hide what the host makes later.

const opaqueAttribute = "user.overlay.opaque"

func isWhiteout(e fs.DirEntry) bool { return e.Type()&fs.ModeCharDevice != 0 }

func isOpaque(dir int) bool {
	var value [1]byte
	n, _ := unix.Getxattr(fdPath(dir), opaqueAttribute, value[:]) // most have none
	return n == 1 && value[0] == 'y'
}

// How many entries a survey looks at. A command waits for a quick one, and a directory counts as dirCost entries.
var quickSurvey = map[layer.Kind]int{layer.Temp: 1000, layer.Cache: 100}

const (
	wholeSurvey = math.MaxInt32
	dirCost     = 16
)

// A cover is a whiteout or an opaque directory that hides something newer than itself, by its path from the top of the layer.
type cover struct {
	path     string
	isOpaque bool
}

// survey finds the covers, the shallowest first. It needs no lock.
func (m *mount) survey(budget int) (found []cover) {
	_ = m.withPair(func(top links.Pair) error { // if either has been replaced, the next sandbox gets a new layer
		for dirs := []string{"."}; len(dirs) > 0 && budget > 0; dirs, budget = dirs[1:], budget-dirCost {
			dir := dirs[0]
			_ = top.In(dir, func(p links.Pair) error { // most are only the workspace's
				if dir != "." && isOpaque(p.Own) {
					if hasNewer(p, links.Arrived(p.Own, "."), &budget) {
						found = append(found, cover{dir, true})
					}
					return nil
				}
				entries, err := links.List(p.Own, budget)
				budget -= len(entries)
				for _, e := range entries {
					if name := e.Name(); e.IsDir() {
						dirs = append(dirs, path.Join(dir, name))
					} else if isWhiteout(e) && links.Arrived(p.Host, name).After(links.Arrived(p.Own, name)) {
						found = append(found, cover{path.Join(dir, name), false})
					}
				}
				return err
			})
		}
		return nil
	})
	return found
}

// hasNewer reports whether the host has made anything after a time, in a directory or in one beneath it that both have.
func hasNewer(p links.Pair, made time.Time, budget *int) (has bool) {
	if *budget -= dirCost; *budget <= 0 {
		return false
	}
	entries, _ := links.List(p.Host, *budget) // what cannot be listed would not show anyway
	*budget -= len(entries)
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		if has = links.Arrived(p.Host, e.Name()).After(made); !has && e.IsDir() {
			_ = p.In(e.Name(), func(p links.Pair) error { has = hasNewer(p, made, budget); return nil })
		}
		return has
	})
}

// reveal takes the covers away. The caller holds the holder's lock.
func (m *mount) reveal(covers []cover) {
	if len(covers) == 0 {
		return
	}
	_ = m.withPair(func(top links.Pair) error { // a cover that cannot be taken away stays
		for _, c := range covers {
			switch entry, _, _ := strings.Cut(c.path, "/"); {
			case m.masked[entry]: // a sandbox that found nothing to put a mask on relies on the cover
			case c.isOpaque:
				_ = top.In(c.path, func(p links.Pair) error { return makeClear(p, links.Arrived(p.Own, ".")) })
			default:
				_ = top.In(path.Dir(c.path), func(p links.Pair) error { return removeWhiteout(p.Own, path.Base(c.path)) })
			}
		}
		return nil
	})
}

// removeWhiteout looks again, since a command may have put a file there after the survey.
func removeWhiteout(dir int, name string) error {
	var st unix.Stat_t
	if err := unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil || st.Mode&unix.S_IFMT != unix.S_IFCHR {
		return err
	}
	return unix.Unlinkat(dir, name, 0)
}

// makeClear lets the host's newer entries through an opaque directory. Each older one gets a cover of its own.
func makeClear(p links.Pair, made time.Time) error {
	entries, err := links.List(p.Host, 0)
	if err != nil {
		return err
	}
	for _, e := range entries {
		budget := wholeSurvey
		if links.Arrived(p.Host, e.Name()).After(made) || unix.Mknodat(p.Own, e.Name(), unix.S_IFCHR, 0) == nil {
			continue
		}
		_ = p.In(e.Name(), func(p links.Pair) error { // a file of the workspace's is a cover already
			if hasNewer(p, made, &budget) {
				return makeClear(p, made)
			}
			return unix.Setxattr(fdPath(p.Own), opaqueAttribute, []byte("y"), 0)
		})
	}
	return unix.Removexattr(fdPath(p.Own), opaqueAttribute)
}

// surveyInTurn looks through the whole of an overlay in the background, for a fiftieth of the time at most. The caller holds the lock.
func (h *holder) surveyInTurn(m *mount) {
	if m.follower != nil || m.surveying || time.Now().Before(m.nextSurvey) || h.clients == 0 && m.surveyed.After(h.left) {
		return
	}
	m.surveying, m.surveyed = true, time.Now()
	go func() {
		covers := m.survey(wholeSurvey)
		h.mu.Lock()
		defer h.mu.Unlock()
		m.surveying, m.nextSurvey = false, time.Now().Add(max(cacheTicks*tick, 50*time.Since(m.surveyed)))
		m.reveal(covers)
	}()
}
