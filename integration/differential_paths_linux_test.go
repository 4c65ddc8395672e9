package integration

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// The random arguments of the differential test's calls.
//
// Nothing confines the native run, so no path may lead out of the sequence's box. The box is read-only, and holds only
// directories that no random name matches. A ".." that a call would follow always has such a name after it, so it
// leads nowhere from the top of the tree, and no descriptor, link or working directory can be the box itself.

// Descriptors below dirSlots tend to be directories, and those from there to allSlots files.
const dirSlots, allSlots = 3, 8

var (
	dirNames   = []string{"d", "d", "e", "vendor", "hooks"}
	fileNames  = []string{"f", "f", "g", "config"}
	otherNames = []string{"l", "m", "p", "new", "new2", "x y\n\xff", "f (deleted)"}

	atCwd      = named("AT_FDCWD", unix.AT_FDCWD)
	noFlags    = decimal(0)
	badPointer = named("a bad pointer", 8)
)

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

// leaf is mostly one of the likely names.
func (g *generator) leaf(likely []string) string {
	switch {
	case g.oneIn(60):
		return strings.Repeat("n", unix.NAME_MAX+g.IntN(2))
	case g.oneIn(3):
		likely = pickOne(g.Rand, dirNames, fileNames, otherNames)
	}
	return strings.Replace(pickOne(g.Rand, likely...), "vendor", g.packages(), 1)
}

func (g *generator) ownLink(slot int) string {
	return pickOne(g.Rand, "/proc/self/fd/", "/proc/self/fd/", "/proc/thread-self/fd/", "/dev/fd/") + strconv.Itoa(slot)
}

// path always ends in a name, or in a slash or a dot after one.
func (g *generator) path(likely []string) string {
	if g.plain {
		return g.leaf(likely)
	}
	var path string
	switch g.IntN(24) {
	case 0, 1, 2:
		path = g.tree() + "/"
	case 3:
		path = g.ownLink(g.IntN(dirSlots)) + "/"
	case 4:
		path = pickOne(g.Rand, "/proc/self/cwd/", "/proc/thread-self/cwd/", "/proc/self/root"+g.tree()+"/")
	case 5:
		path = pickOne(g.Rand, "./", "../", "d/../", "m/../", "m/")
	}
	for range pickOne(g.Rand, 0, 0, 0, 0, 1, 1, 1, 2) {
		path += g.leaf(dirNames) + pickOne(g.Rand, "/", "/", "/", "/", "/", "//", "/./")
	}
	path += g.leaf(likely)
	if g.oneIn(10) {
		path += pickOne(g.Rand, "/", "/", "//", "/.", "/./")
	}
	return path
}

// pathOperand is a path, or now and then something that only just is or is not one.
func (g *generator) pathOperand(likely []string) operand {
	path := g.path(likely)
	switch g.IntN(70) {
	case 0:
		return pickOne(g.Rand, named("NULL", 0), badPointer, named("a kernel address", -4096))
	case 1:
		return cString(path).atEdge()
	case 2:
		return inMemory(abridged(strconv.Quote(path))+" with no NUL", []byte(path)).atEdge()
	case 3:
		return cString(pickOne(g.Rand, "", "."))
	case 4:
		name := g.leaf(likely)
		return cString(strings.Repeat("./", (unix.PathMax-len(name))/2-g.IntN(2)) + name)
	case 5, 6:
		return cString(g.ownLink(g.IntN(allSlots + 2)))
	}
	return cString(path)
}

// entryOperand is for calls that make or remove the last name, and so do not follow a final "..".
func (g *generator) entryOperand(likely []string) operand {
	if g.oneIn(50) {
		return cString(g.leaf(dirNames) + pickOne(g.Rand, "/..", "/../"))
	}
	return g.pathOperand(likely)
}
