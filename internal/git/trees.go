package git

import (
	"bytes"
	"encoding/hex"
	"maps"
	"path"
	"strconv"
	"strings"
	"syscall"
)

// The modes that git records.
const (
	ModeFile    = 0o100644
	ModeProgram = 0o100755
	ModeLink    = 0o120000
	ModeGitlink = modeGitlink
	modeTree    = 0o40000
)

// An Item is what a tree or an index has at a path. The zero Item is nothing.
type Item struct {
	Mode   uint32
	Object string
}

// A Commit is the part of one that says what it holds and where it comes from.
type Commit struct {
	Tree    string
	Parents []string
}

// Commit reads one. A tag reads as a commit with no tree whose parent is what it names,
// a tree as a commit of that tree, and anything else as an empty one.
func (o *Objects) Commit(name string) (c Commit, _ error) {
	if c, ok := o.commits[name]; ok {
		return c, nil
	}
	kind, data, err := o.Read(name)
	if kind == "tree" {
		return Commit{Tree: name}, nil
	}
	if err != nil || kind != "commit" && kind != "tag" {
		return c, err
	}
	header, _, _ := strings.Cut(string(data), "\n\n")
	for line := range strings.SplitSeq(header, "\n") {
		switch key, value, _ := strings.Cut(strings.ToLower(line), " "); {
		case key == "tree" && c.Tree == "":
			c.Tree = value
		case key == "parent", key == "object":
			c.Parents = append(c.Parents, value)
		}
	}
	o.commits[name] = c
	return c, nil
}

// tree lists a tree, or nothing for "". Git never writes one that has a name twice, or a directory with
// permissions, so those are errors.
func (o *Objects) tree(name string) (map[string]Item, error) {
	if items, ok := o.trees[name]; ok || name == "" {
		return items, nil
	}
	kind, data, err := o.Read(name)
	if kind != "tree" || err != nil {
		return nil, errObject
	}
	items := map[string]Item{}
	for len(data) > 0 {
		head, rest, _ := bytes.Cut(data, []byte{0})
		octal, entry, _ := strings.Cut(string(head), " ")
		mode, err := strconv.ParseUint(octal, 8, 32)
		if _, twice := items[entry]; err != nil || twice || len(rest) < o.hashSize || entry == "" || entry == "." || entry == ".." || strings.Contains(entry, "/") {
			return nil, errObject
		}
		if mode&syscall.S_IFMT == modeTree && mode != modeTree {
			return nil, errObject
		}
		items[entry], data = Item{uint32(mode), hex.EncodeToString(rest[:o.hashSize])}, rest[o.hashSize:]
	}
	o.trees[name] = items
	return items, nil
}

func (i Item) subtree() string {
	if i.Mode == modeTree {
		return i.Object
	}
	return ""
}

func (i Item) leaf() Item {
	if i.Mode == modeTree {
		return Item{}
	}
	return i
}

// At returns the file that a commit has at a path.
func (o *Objects) At(c Commit, path string) (Item, error) {
	item, err := o.entry(c, path)
	return item.leaf(), err
}

// entry returns the file or tree that a commit has at a path.
func (o *Objects) entry(c Commit, path string) (Item, error) {
	item := Item{modeTree, c.Tree}
	for name := range strings.SplitSeq(path, "/") {
		items, err := o.tree(item.subtree())
		if err != nil {
			return Item{}, err
		}
		item = items[name]
	}
	return item, nil
}

// Route returns the names of a commit and of the objects that lead from it to a path, as far as they can be read.
func (o *Objects) Route(commit, path string) []string {
	c, _ := o.Commit(commit)
	names := []string{commit, c.Tree}
	for name := range strings.SplitSeq(path, "/") {
		items, _ := o.tree(names[len(names)-1])
		names = append(names, items[name].Object)
	}
	return names
}

// maxCompared bounds Compare, since a few trees that list each other many times stand for billions of paths.
const maxCompared = 200000

// Compare visits the files that differ between two commits.
func (o *Objects) Compare(from, to Commit, visit func(path string, from, to Item)) error {
	budget := maxCompared
	return o.compare("", from.Tree, to.Tree, &budget, visit)
}

func (o *Objects) compare(dir, a, b string, budget *int, visit func(path string, from, to Item)) error {
	if a == b {
		return nil
	}
	old, err1 := o.tree(a)
	now, err2 := o.tree(b)
	if *budget -= len(old) + len(now); err1 != nil || err2 != nil || *budget < 0 || len(dir) > 4096 {
		return errObject
	}
	all := map[string]Item{}
	maps.Copy(all, old)
	maps.Copy(all, now)
	for name := range all {
		if old[name].leaf() != now[name].leaf() {
			visit(path.Join(dir, name), old[name].leaf(), now[name].leaf())
		}
		if err := o.compare(path.Join(dir, name), old[name].subtree(), now[name].subtree(), budget, visit); err != nil {
			return err
		}
	}
	return nil
}
