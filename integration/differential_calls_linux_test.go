package integration

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// An episode is a few steps that belong together. A sequence still runs if any but its first is left out.
type episode []*driverStep

// A sequence is what one seed gives.
type sequence struct {
	seed uint64
	// box holds "tree", for random calls, and "side", for episodes that need to know what they will find.
	box      string
	episodes []episode
}

func (s sequence) steps() []*driverStep { return slices.Concat(s.episodes...) }

type generator struct {
	*rand.Rand
	sequence
	// actor makes the steps that are added next.
	actor actor
	// actors and names count those that have been given out.
	actors actor
	names  int
	// closesDirs allows modes with which a directory cannot be listed. A known difference: the gate refuses what it
	// then cannot check, which is a move into or out of vendor, or a change deeper than PATH_MAX. So such a sequence has neither.
	closesDirs bool
	// plain makes this episode's paths single likely names, or too few calls would succeed.
	plain bool
	// deep keeps files out of the slots. A known difference: the gate cannot learn the
	// path of a file deeper than PATH_MAX from a descriptor, so it refuses changes through one.
	deep bool
}

const episodesPerSequence = 120

func newSequence(seed uint64, box string) sequence {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), sequence: sequence{seed: seed, box: box}, actors: lastingActors}
	g.closesDirs = seed%3 == 0
	g.episode(mainThread, g.startActors)
	g.episode(mainThread, func() { g.furnish(atCwd) })
	for range episodesPerSequence {
		add := g.randomCall
		if g.oneIn(6) {
			add = g.randomScene
		}
		g.episode(pickOne(g.Rand, mainThread, mainThread, mainThread, siblingThread, siblingThread, loneThread, childProcess), add)
	}
	return g.sequence
}

func (g *generator) tree() string { return g.box + "/tree" }

// packages is the name of the directory that holds other people's code.
func (g *generator) packages() string {
	if g.closesDirs {
		return "lib"
	}
	return "vendor"
}

func (g *generator) episode(by actor, add func()) {
	g.episodes, g.actor, g.plain = append(g.episodes, nil), by, g.oneIn(3)
	add()
}

func (g *generator) add(call string, args ...operand) *driverStep {
	s := &driverStep{actor: g.actor, call: call, args: args}
	last := &g.episodes[len(g.episodes)-1]
	*last = append(*last, s)
	return s
}

// keep has the step's result stored, and returns the operand that stands for it.
func (s *driverStep) keep(r register) operand {
	s.into = r
	return r.operand()
}

// addEither adds a call that takes directories, or its older form if that says the same.
func (g *generator) addEither(old, call string, args ...operand) *driverStep {
	dirs := map[string][]int{"symlinkat": {1}, "linkat": {0, 2}, "renameat": {0, 2}}[call]
	if dirs == nil {
		dirs = []int{0}
	}
	var rest []operand
	for i, a := range args {
		if !slices.Contains(dirs, i) {
			rest = append(rest, a)
		} else if a.value != unix.AT_FDCWD {
			old = ""
		}
	}
	if _, exists := oldCallNumbers[old]; g.oneIn(3) || !exists {
		return g.add(call, args...)
	}
	if call == "linkat" || call == "unlinkat" {
		rest = rest[:len(rest)-1] // the flags, which the older name implies
	}
	return g.add(old, rest...)
}

func (g *generator) startActors() {
	g.add("umask", octal(0o022))
	g.limit(unix.RLIMIT_NOFILE, usualFiles)
	for _, dir := range []string{".", "d", g.packages()} {
		g.add("mkdirat", atCwd, cString(dir), octal(0o755))
		g.add("openat", atCwd, cString(dir), pickOne(g.Rand, oRead, oPath))
	}
	g.add("thread", siblingThread.operand())
	g.add("thread", loneThread.operand())
	g.add("fork", childProcess.operand())
	g.actor = loneThread
	g.add("unshare", named("CLONE_FS|CLONE_FILES", unix.CLONE_FS|unix.CLONE_FILES))
}

// furnish fills a directory, so that random names tend to exist.
func (g *generator) furnish(dir operand) {
	for _, name := range []string{"d", "d/e", "hooks", g.packages() + "/d"} {
		g.add("mkdirat", dir, cString(name), octal(0o755))
	}
	for _, name := range []string{"f", "config", "d/f", g.packages() + "/d/config"} {
		fd := g.add("openat", dir, cString(name), oWrite.or(oCreate).or(oExclusive), octal(0o644)).keep('f')
		g.write(fd)
		g.add("close", fd)
	}
	g.add("symlinkat", cString(pickOne(g.Rand, "f", "g", "l", "d/new")), dir, cString("l"))
	g.add("symlinkat", cString(pickOne(g.Rand, "d", "d/e", ".")), dir, cString("m"))
}

func (g *generator) write(fd operand) {
	text := fmt.Sprint("text ", g.IntN(1000))
	g.add("write", fd, cString(text), decimal(len(text)))
}

func (g *generator) stat(dir, path, flags operand) {
	g.add("statx", dir, path, flags, named("STATX_BASIC_STATS", unix.STATX_BASIC_STATS), outStat())
}

func (g *generator) describe(fd operand) {
	g.add("fcntl", fd, named("F_GETFL", unix.F_GETFL))
	g.add("fcntl", fd, named("F_GETFD", unix.F_GETFD))
	g.stat(fd, cString(""), atEmptyPath)
}

// release closes a descriptor, and may leave a copy in one of the slots for later calls.
func (g *generator) release(fd operand, firstSlot, endSlot int) {
	if g.oneIn(2) && (!g.deep || endSlot <= dirSlots) {
		g.add("dup3", fd, decimal(firstSlot+g.IntN(endSlot-firstSlot)), noFlags)
	}
	g.add("close", fd)
}

func (g *generator) randomCall() {
	pickOne(g.Rand,
		g.open, g.open, g.open, g.open, g.openHow, g.openHow, g.openUnnamed, g.openDir, g.mkdir, g.mkdir, g.mknod, g.symlink, g.symlink,
		g.link, g.link, g.rename, g.rename, g.rename, g.moveVendored, g.unlink, g.unlink, g.truncate, g.chmod, g.chmod, g.chdir, g.umask,
		g.setACL, g.useSlot, g.bind,
	)()
}

// opening adds an open, and looks at what it gave.
func (g *generator) opening(dir, path, flags operand, add func() *driverStep) {
	mayWait := flags.value&unix.O_NONBLOCK == 0
	if mayWait {
		g.add("probe", dir, path)
	}
	s := add()
	if mayWait {
		s.manner |= unlessFIFO
	}
	fd := s.keep('f')
	g.describe(fd)
	if g.oneIn(2) {
		g.write(fd)
	}
	g.release(fd, dirSlots, allSlots)
}

func (g *generator) open() {
	dir, path, flags, mode := g.dirFD(), g.pathOperand(fileNames), g.openFlags(), g.mode(0o666)
	if _, exists := oldCallNumbers["creat"]; g.oneIn(8) && exists {
		g.opening(atCwd, path, oWrite, func() *driverStep { return g.add("creat", path, mode) })
		return
	}
	g.opening(dir, path, flags, func() *driverStep { return g.addEither("open", "openat", dir, path, flags, mode) })
}

func (g *generator) openHow() {
	dir, path, flags, mode := g.dirFD(), g.pathOperand(fileNames), g.openFlags(), noFlags
	if flags.value&unix.O_CREAT != 0 || g.oneIn(20) {
		mode = g.mode(0o666)
	}
	resolve := g.sometimes(6, named("RESOLVE_BENEATH", unix.RESOLVE_BENEATH), named("RESOLVE_IN_ROOT", unix.RESOLVE_IN_ROOT),
		named("RESOLVE_NO_SYMLINKS", unix.RESOLVE_NO_SYMLINKS), named("RESOLVE_NO_MAGICLINKS", unix.RESOLVE_NO_MAGICLINKS)).
		or(g.sometimes(40, unknownFlag))
	if resolve.value&unix.RESOLVE_IN_ROOT != 0 {
		flags = flags.or(oNonblock) // the probe would look elsewhere
	}
	size, extra := unix.SizeofOpenHow, 0
	if g.oneIn(8) { // a later version's structure is taken if its new fields are 0
		size, extra = pickOne(g.Rand, 0, 16, 32, 32, 32, 1<<20), g.IntN(2)
	}
	how := words64(fmt.Sprintf("{%s, %s, %s, %d}", flags.text, mode.text, resolve.text, extra), flags.value, mode.value, resolve.value, extra)
	if g.oneIn(40) {
		how = badPointer
	}
	g.opening(dir, path, flags, func() *driverStep {
		if host.bare { // which has no openat2
			return g.add("openat", dir, path, flags, mode)
		}
		s := g.add("openat2", dir, path, how, decimal(size))
		s.manner |= untilSettled // it gives EAGAIN if anything on the machine is renamed meanwhile
		return s
	})
}

func (g *generator) openUnnamed() {
	flags := pickOne(g.Rand, oWrite, oReadWrite, oReadWrite, oRead).or(oUnnamed).or(g.sometimes(6, oExclusive, oTruncate))
	fd := g.addEither("open", "openat", g.dirFD(), pickOne(g.Rand, cString("."), g.pathOperand(dirNames)), flags, g.mode(0o666)).keep('f')
	g.describe(fd)
	g.write(fd)
	slot := dirSlots + g.IntN(allSlots-dirSlots)
	g.add("dup3", fd, decimal(slot), noFlags)
	if g.oneIn(2) {
		g.add("linkat", fd, cString(""), g.dirFD(), g.entryOperand(otherNames), atEmptyPath)
	} else {
		g.add("linkat", atCwd, cString(g.ownLink(slot)), g.dirFD(), g.entryOperand(otherNames), atFollow)
	}
	if g.deep {
		g.add("close", decimal(slot))
	}
	g.add("close", fd)
}

func (g *generator) openDir() {
	fd := g.add("openat", g.dirFD(), g.pathOperand(dirNames), pickOne(g.Rand, oRead, oPath).or(oDirectory)).keep('f')
	g.release(fd, 0, dirSlots)
}

func (g *generator) mkdir() {
	g.addEither("mkdir", "mkdirat", g.dirFD(), g.entryOperand(dirNames), g.dirMode(0o777))
}

func (g *generator) mknod() {
	fifo := named("S_IFIFO", unix.S_IFIFO)
	kind := pickOne(g.Rand, fifo, fifo, fifo, noFlags, named("S_IFREG", unix.S_IFREG), named("S_IFSOCK", unix.S_IFSOCK),
		named("S_IFDIR", unix.S_IFDIR), named("S_IFLNK", unix.S_IFLNK))
	g.addEither("mknod", "mknodat", g.dirFD(), g.entryOperand(otherNames), kind.or(g.mode(0o666)), decimal(0))
}

func (g *generator) symlink() {
	g.addEither("symlink", "symlinkat", g.pathOperand(pickOne(g.Rand, fileNames, dirNames, otherNames)), g.dirFD(), g.entryOperand(otherNames))
}

func (g *generator) link() {
	flags, old := g.sometimes(4, atFollow).or(g.sometimes(40, unknownFlag, atNoFollow)), ""
	if flags.value == 0 {
		old = "link"
	}
	g.addEither(old, "linkat", g.dirFD(), g.pathOperand(fileNames), g.dirFD(), g.entryOperand(otherNames), flags)
}

var (
	renameExchange  = named("RENAME_EXCHANGE", unix.RENAME_EXCHANGE)
	renameNoReplace = named("RENAME_NOREPLACE", unix.RENAME_NOREPLACE)
)

func (g *generator) rename() {
	likely := pickOne(g.Rand, fileNames, fileNames, dirNames, otherNames)
	args := []operand{g.dirFD(), g.entryOperand(likely), g.dirFD(), g.entryOperand(likely)}
	if g.oneIn(2) {
		g.addEither("rename", "renameat", args...)
	} else {
		g.add("renameat2", append(args, g.sometimes(3, renameExchange, renameNoReplace).or(g.sometimes(30, unknownFlag)))...)
	}
}

// moveVendored moves a directory into or out of vendor, where the gate's rules change.
func (g *generator) moveVendored() {
	ends := []string{pickOne(g.Rand, "d", "e", "hooks", "d/e"), g.packages() + pickOne(g.Rand, "/d", "/e", "/hooks", "")}
	from := g.IntN(2)
	g.add("renameat2", atCwd, cString(g.tree()+"/"+ends[from]), atCwd, cString(g.tree()+"/"+ends[1-from]), g.sometimes(4, renameExchange, renameNoReplace))
}

func (g *generator) unlink() {
	switch {
	case g.oneIn(20):
		g.add("unlinkat", g.dirFD(), g.entryOperand(fileNames), unknownFlag)
	case g.oneIn(2):
		g.addEither("rmdir", "unlinkat", g.dirFD(), g.entryOperand(dirNames), atRemoveDir)
	default:
		g.addEither("unlink", "unlinkat", g.dirFD(), g.entryOperand(fileNames), noFlags)
	}
}

func (g *generator) length() operand { return decimal(pickOne(g.Rand, 0, 0, 3, 20, 5000, 5000, -1)) }

func (g *generator) truncate() { g.add("truncate", g.pathOperand(fileNames), g.length()) }

func (g *generator) chmod() {
	dir, path, mode := g.dirFD(), g.pathOperand(pickOne(g.Rand, fileNames, fileNames, dirNames)), g.dirMode(0o750)
	switch g.IntN(6) {
	case 0:
		g.add("fchmod", g.anyFD(), mode)
	case 1:
		g.add("fchmodat2", g.anyFD(), cString(""), mode, atEmptyPath.or(g.sometimes(3, atNoFollow)))
	case 2:
		g.add("fchmodat2", dir, path, mode, g.sometimes(2, atNoFollow).or(g.sometimes(10, atEmptyPath, unknownFlag)))
	default:
		g.addEither("chmod", "fchmodat", dir, path, mode)
	}
}

// setACL sets a file's, which changes its mode, or a directory's default one, which takes the umask's place there.
func (g *generator) setACL() {
	const version, owner, group, others = 2, 0x01, 0x04, 0x20 // linux/posix_acl.h
	acl := binary.LittleEndian.AppendUint32(nil, version)
	for _, entry := range []uint64{owner | 7<<16, group | 7<<16, others | 4<<16} {
		acl = binary.LittleEndian.AppendUint64(acl, entry)
	}
	name, likely := cString("system.posix_acl_access"), fileNames
	if g.oneIn(2) {
		name, likely = cString("system.posix_acl_default"), dirNames
	}
	value := inMemory("rwxrwxr--", acl)
	switch g.IntN(12) {
	case 0:
		name = pickOne(g.Rand, cString("user.note"), cString(""), cString(strings.Repeat("n", 256)), badPointer)
	case 1:
		value = badPointer
	}
	call, file := pickOne(g.Rand, "setxattr", "lsetxattr", "fsetxattr"), g.pathOperand(likely)
	if call == "fsetxattr" {
		file = g.sometimes(10, named("AT_FDCWD", unix.AT_FDCWD))
		if file.value == 0 {
			file = decimal(g.IntN(allSlots+1) - 1)
		}
	}
	g.add(call, file, name, value, decimal(len(acl)), g.sometimes(12, named("XATTR_CREATE", unix.XATTR_CREATE), unknownFlag))
}

func (g *generator) chdir() {
	switch g.IntN(4) {
	case 0:
		g.add("fchdir", g.dirFD())
	case 1:
		g.add("chdir", g.pathOperand(dirNames))
	default:
		g.add("chdir", cString(g.tree()))
	}
}

func (g *generator) umask() {
	g.add("umask", octal(pickOne(g.Rand, 0, 0o002, 0o022, 0o022, 0o027, 0o077, 0o077, 0o277)))
}

// useSlot works on a descriptor that an earlier episode left.
func (g *generator) useSlot() {
	fd := decimal(dirSlots + g.IntN(allSlots-dirSlots))
	switch g.IntN(5) {
	case 0:
		g.add("close", fd)
	case 1:
		g.add("ftruncate", fd, g.length())
	case 2:
		g.write(fd)
	default:
		g.locker()(fd)
	}
}

// locker returns one of the ways to take a lock without waiting.
func (g *generator) locker() func(fd operand) {
	command := pickOne(g.Rand, noFlags, noFlags, named("F_SETLK", unix.F_SETLK), named("F_OFD_SETLK", unix.F_OFD_SETLK))
	whole := binary.NativeEndian.AppendUint16(nil, unix.F_WRLCK)
	whole = append(whole, make([]byte, 30)...)
	return func(fd operand) {
		if command.value == 0 {
			g.add("flock", fd, named("LOCK_EX|LOCK_NB", unix.LOCK_EX|unix.LOCK_NB))
		} else {
			g.add("fcntl", fd, command, inMemory("{F_WRLCK}", whole))
		}
	}
}

func (g *generator) socket(r register) operand {
	return g.add("socket", named("AF_UNIX", unix.AF_UNIX), named("SOCK_STREAM|SOCK_NONBLOCK", unix.SOCK_STREAM|unix.SOCK_NONBLOCK), noFlags).keep(r)
}

// socketAddress returns a sockaddr and its length, which need not count a NUL.
func (g *generator) socketAddress(path string) (address, size operand) {
	data := append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), path...)
	length := pickOne(g.Rand, len(data), len(data)+1, max(len(data), unix.SizeofSockaddrUnix))
	return inMemory(cString(path).text, append(data, make([]byte, unix.SizeofSockaddrUnix)...)), decimal(length)
}

func (g *generator) bind() {
	path := g.path(otherNames)
	if g.oneIn(12) { // around the most that fits
		path = strings.Repeat("n", 107+g.IntN(3))
	}
	address, size := g.socketAddress(path)
	if g.oneIn(30) {
		address = badPointer
	}
	fd := g.socket('s')
	if g.oneIn(10) {
		g.add("bind", g.anyFD(), address, size)
	}
	g.add("bind", fd, address, size)
	if g.oneIn(6) {
		address, size = g.socketAddress(g.path(otherNames))
		g.add("bind", fd, address, size)
	}
	g.add("getsockname", fd, outText(128), words64("128", 128))
	g.add("close", fd)
}
