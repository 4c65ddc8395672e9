package profile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/inputs"
	"sbx/internal/rules"

	"golang.org/x/sys/unix"
)

// What a command leaves behind outlasts its run, so every place that one could
// write to is recorded in the state directory. The record is a directory with a
// file for each place, named by [pathID], which needs no lock and no search.
// The file holds the path, for people to read.
const (
	// writableDir ends in the version of that format.
	writableDir = "writable/1"
	// broadSuffix marks the home directory, a parent of it, or the top of a glob.
	// It is a directory with a file for each glob, which follows the path after a
	// NUL. Most of what is there is the user's own, so the file's time counts too.
	broadSuffix = ".broad"
	// carriedSuffix marks a directory of caches whose workspaces have been recorded.
	carriedSuffix = ".carried"
)

// RecordWritable notes where a command under p can write. It must succeed before one starts.
func (p *Policy) RecordWritable() error {
	places := p.Places
	errs := []error{places.CarryOver()}
	if !p.Files.Disabled {
		errs = append(errs, places.recordRoots())
	}
	for name, place := range p.writableRecords() {
		errs = append(errs, places.record(name, place))
	}
	return errors.Join(errs...)
}

// IsRecorded reports whether [Policy.RecordWritable] has already noted each of p's writable places.
func (p *Policy) IsRecorded() bool {
	for name := range p.writableRecords() {
		if !fspath.Exists(filepath.Join(p.Places.Common, writableDir, name)) {
			return false
		}
	}
	return true
}

// writableRecords returns the text of each record, by its name.
func (p *Policy) writableRecords() map[string]string {
	places, records := p.Places, map[string]string{}
	for _, r := range p.Files.Rules.All() {
		place := r.Base
		switch {
		case r.Effect != rules.GrantWrite, r.Scope == ScopeBuiltin && place == "/dev/shm": // which ends with the sandbox
			continue
		case p.Files.Disabled:
			place = places.Workspace // with no file rules, no place is safer than another
		case place == places.Temp, place == places.Cache:
			place = fspath.Parent(place)
		}
		name := pathID(place)
		if len(r.Glob) > 0 || places.tooBroad(place) {
			place = strings.Join(append([]string{place}, r.Glob...), "\x00")
			name = filepath.Join(name+broadSuffix, pathID(place))
		}
		records[name] = place
	}
	return records
}

// CarryOver records the workspaces that are known only by the names of their
// caches, which is all that an sbx without this record leaves.
func (p Places) CarryOver() error {
	caches := fspath.Parent(p.Cache)
	done := pathID(caches) + carriedSuffix
	if _, err := inputs.Lstat(filepath.Join(p.Common, writableDir, done)); err == nil {
		return nil
	}
	entries, err := inputs.ReadDir(caches)
	if err != nil && !fspath.IsAbsent(err) {
		return err
	}
	for _, e := range entries {
		if err := p.record(e.Name(), ""); err != nil {
			return err
		}
	}
	return p.record(done, caches)
}

// record leaves a file that is already there as it is, with its time.
func (p Places) record(name, place string) error {
	path := filepath.Join(p.Common, writableDir, name)
	if _, err := inputs.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(fspath.Parent(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(place+"\n"), 0o600)
}

// records returns the directories to look in. $XDG_STATE_HOME need not be set for every run.
func (p Places) records() []string {
	return slices.Compact([]string{filepath.Join(p.State, writableDir), filepath.Join(p.Home, ".local/state/sbx", writableDir)})
}

// PlantableLink reports whether some sandboxed command could have made link.
func (p *Policy) PlantableLink(link string) bool {
	return p.Plantable(fspath.Parent(link)) || p.Places.wasWritable(link)
}

// wasWritable reports whether path is, or lies in, a place that some run
// could write to. The caches stand for those that are not carried over yet.
func (p Places) wasWritable(path string) bool {
	records := p.records()
	var changed int64 // the latest time at which path may have been put where it is
	isLink := false
	for dir := path; ; dir = filepath.Dir(dir) {
		id := pathID(dir)
		for _, in := range append(records, fspath.Parent(p.Cache)) {
			if _, err := inputs.Lstat(fspath.Child(in, id)); err == nil && !p.tooBroad(dir) {
				return true
			}
		}
		for _, in := range records {
			in = fspath.Child(in, id+broadSuffix)
			marks, _ := fspath.ReadDir(in) // most places have none
			for _, mark := range marks {
				inputs.Unwatchable() // a directory's time moves with each of its entries
				// Of all that was ever put in the home directory, only links are doubted.
				pattern, since := readMark(fspath.Child(in, mark.Name()), dir)
				if changed >= since && (isLink || len(pattern.Glob) > 0) && rules.NewRuleSet(&rules.FileRule{PathRule: rules.PathRule{Pattern: pattern}, Effect: rules.GrantWrite}).Granted(path) {
					return true
				}
			}
		}
		if dir == filepath.Dir(dir) {
			return false
		}
		var st unix.Stat_t
		if unix.Lstat(dir, &st) == nil {
			changed, isLink = max(changed, st.Ctim.Nano()), isLink || st.Mode&unix.S_IFMT == unix.S_IFLNK
		}
	}
}

// readMark returns what a broad mark covers, and from when. One that cannot be read covers all of base.
func readMark(mark, base string) (_ rules.Pattern, since int64) {
	if info, err := inputs.Lstat(mark); err == nil {
		since = info.ModTime().UnixNano()
	}
	data, _ := inputs.ReadFile(mark)
	return rules.Pattern{Base: base, Glob: strings.Split(strings.TrimSuffix(string(data), "\n"), "\x00")[1:]}, since
}
