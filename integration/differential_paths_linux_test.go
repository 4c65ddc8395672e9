package integration

import (
	"os"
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
		// A known difference, which is not the gate's: for root with no capabilities all of /proc is a read-only mount.
		if host.capable || host.bare || os.Getuid() != 0 {
			return cString(g.ownLink(g.IntN(allSlots + 2)))
		}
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

func (g *generator) anyFD() operand {
	if g.oneIn(12) {
		return pickOne(g.Rand, decimal(-1), decimal(999), atCwd)
	}
	return decimal(g.IntN(allSlots))
}

func (g *generator) dirFD() operand {
	switch n := g.IntN(30); {
	case n < 16 || g.plain:
		return atCwd
	case n < 27:
		return decimal(g.IntN(dirSlots))
	case n < 28: // the kernel ignores the upper half of an int
		return named("1<<32|1", 1<<32|1)
	}
	return g.anyFD()
}

// mode is mostly the usual one, or the tree would soon be out of reach.
func (g *generator) mode(usual int) operand {
	if !g.oneIn(4) {
		return octal(usual)
	}
	mode := pickOne(g.Rand, 0, 0o100, 0o200, 0o311, 0o444, 0o555, 0o600, 0o700, 0o755, 0o777, 0o1777, 0o2775, 0o4755, 1<<16|0o755)
	if os.Getuid() == 0 {
		mode &^= unix.S_ISUID | unix.S_ISGID // a known difference: they would give root's rights to others outside
	}
	return octal(mode)
}

// dirMode is mode for what may be a directory.
func (g *generator) dirMode(usual int) operand {
	if g.closesDirs {
		return g.mode(usual)
	}
	return octal(g.mode(usual).value | 0o500)
}

// sometimes returns each of the flags one time in n.
func (g *generator) sometimes(n int, flags ...operand) operand {
	all := noFlags
	for _, flag := range flags {
		if !g.oneIn(n) {
			continue
		}
		if all.value == 0 {
			all = flag
		} else {
			all = all.or(flag)
		}
	}
	return all
}

var (
	oRead      = named("O_RDONLY", unix.O_RDONLY)
	oWrite     = named("O_WRONLY", unix.O_WRONLY)
	oReadWrite = named("O_RDWR", unix.O_RDWR)
	oCreate    = named("O_CREAT", unix.O_CREAT)
	oExclusive = named("O_EXCL", unix.O_EXCL)
	oTruncate  = named("O_TRUNC", unix.O_TRUNC)
	oNonblock  = named("O_NONBLOCK", unix.O_NONBLOCK)
	oDirectory = named("O_DIRECTORY", unix.O_DIRECTORY)
	oPath      = named("O_PATH", unix.O_PATH)
	oUnnamed   = named("O_TMPFILE", unix.O_TMPFILE)

	atEmptyPath = named("AT_EMPTY_PATH", unix.AT_EMPTY_PATH)
	atFollow    = named("AT_SYMLINK_FOLLOW", unix.AT_SYMLINK_FOLLOW)
	atNoFollow  = named("AT_SYMLINK_NOFOLLOW", unix.AT_SYMLINK_NOFOLLOW)
	atRemoveDir = named("AT_REMOVEDIR", unix.AT_REMOVEDIR)
	unknownFlag = named("1<<30", 1<<30)
)

func (g *generator) openFlags() operand {
	return pickOne(g.Rand, oRead, oWrite, oWrite, oWrite, oReadWrite, oReadWrite, oReadWrite, named("O_ACCMODE", unix.O_ACCMODE)).
		or(g.sometimes(2, oCreate)).
		or(g.sometimes(4, oTruncate, named("O_CLOEXEC", unix.O_CLOEXEC))).
		or(g.sometimes(7, oExclusive, oNonblock, named("O_APPEND", unix.O_APPEND), named("O_NOFOLLOW", unix.O_NOFOLLOW))).
		or(g.sometimes(40, oDirectory, oPath, oUnnamed, unknownFlag, named("O_NOATIME", unix.O_NOATIME), named("O_NOCTTY", unix.O_NOCTTY),
			named("O_DSYNC", unix.O_DSYNC), named("O_ASYNC", unix.O_ASYNC)))
}
