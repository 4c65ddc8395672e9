package integration

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

// Scenes are the episodes that chance would not put together. Their results do not depend on timing.

func (g *generator) randomScene() {
	pickOne(g.Rand,
		g.atFileLimit, g.atFileLimit, g.atSizeLimit, g.underSignals, g.underSignals, g.underSignals, g.inNewProcess, g.changeFromSibling,
		g.goDeep, g.inRemovedDir, g.followChain, g.reopenMemory, g.outliveName, g.lockAfterClose, g.lockAfterClose, g.execAfterClose,
		g.leaseAfterClose, g.breakLease, g.meetAtFIFO, g.leaveFIFO, g.waitForWriter, g.serve, g.crowd,
	)()
}

func (g *generator) someCalls() {
	for range 1 + g.IntN(4) {
		g.randomCall()
	}
}

// sidePath returns a name that no other episode uses.
func (g *generator) sidePath() string {
	g.names++
	return fmt.Sprint(g.box, "/side/", g.names)
}

// sideFile makes a file with a known mode, whatever the umask.
func (g *generator) sideFile(kind int) operand {
	path := cString(g.sidePath())
	g.add("mknodat", atCwd, path, octal(kind), decimal(0))
	g.add("fchmodat", atCwd, path, octal(0o644))
	return path
}

func (g *generator) otherActor() actor {
	return (g.actor + 1 + actor(g.IntN(int(lastingActors)-1))) % lastingActors
}

func (g *generator) as(other actor, add func()) {
	was := g.actor
	g.actor = other
	add()
	g.actor = was
}

func (g *generator) fork() actor {
	g.actors++
	g.add("fork", g.actors.operand())
	return g.actors
}

const usualFiles, usualSize = 256, 1 << 20

func (g *generator) limit(resource, soft int) {
	name, hard := "RLIMIT_NOFILE", usualFiles
	if resource == unix.RLIMIT_FSIZE {
		name, hard = "RLIMIT_FSIZE", usualSize
	}
	g.add("prlimit", decimal(0), named(name, resource), words64(fmt.Sprintf("{%d, %d}", soft, hard), soft, hard), named("NULL", 0))
}

func (g *generator) atFileLimit() {
	g.limit(unix.RLIMIT_NOFILE, pickOne(g.Rand, 0, dirSlots, dirSlots, dirSlots+1, dirSlots+2))
	pickOne(g.Rand, g.open, g.open, g.openHow, g.openUnnamed)()
	g.someCalls()
	g.limit(unix.RLIMIT_NOFILE, usualFiles)
}

func (g *generator) atSizeLimit() {
	path := g.sideFile(unix.S_IFREG)
	g.add("truncate", path, g.length())
	g.limit(unix.RLIMIT_FSIZE, pickOne(g.Rand, 0, 3, 20, 4999))
	g.add("truncate", path, g.length())
	g.someCalls()
	g.limit(unix.RLIMIT_FSIZE, usualSize)
}

func (g *generator) underSignals() {
	first := len(g.episodes[len(g.episodes)-1])
	g.someCalls()
	for _, s := range g.episodes[len(g.episodes)-1][first:] {
		switch s.call {
		case "probe", "fcntl", "statx", "dup3": // nothing to learn
		case "umask", "chdir", "fchdir", "close":
			s.manner |= interruptedOnce | infallible
		default:
			s.manner |= pickOne(g.Rand, interruptedOnce, interruptedOnce, restartedOnce)
		}
	}
}

func (g *generator) inNewProcess() {
	child := g.fork()
	g.as(child, func() {
		if g.oneIn(2) { // as ssh-agent and gpg are
			g.add("prctl", named("PR_SET_DUMPABLE", unix.PR_SET_DUMPABLE), decimal(0))
		}
		g.someCalls()
	})
	g.add("kill", child.operand())
}

// changeFromSibling has a thread's umask and directory changed between two of its calls.
func (g *generator) changeFromSibling() {
	g.actor = mainThread
	for i := range 3 {
		fd := g.add("openat", atCwd, cString(fmt.Sprint("./made", g.names, i)), oWrite.or(oCreate).or(oExclusive), octal(0o666)).keep('f')
		g.stat(fd, cString(""), atEmptyPath)
		g.add("close", fd)
		g.as(siblingThread, pickOne(g.Rand, g.umask, g.chdir))
	}
	g.names++
}

// goDeep has a new process work where the path is about PATH_MAX long or longer.
func (g *generator) goDeep() {
	if g.closesDirs {
		return
	}
	parent, child := g.actor, g.fork()
	g.actor, g.deep = child, true
	name := cString(strings.Repeat("n", 250))
	dir := g.add("openat", atCwd, cString(g.tree()), oPath).keep('d')
	for range pickOne(g.Rand, 16, 17, 20) {
		g.add("mkdirat", dir, name, octal(0o755))
		next := g.add("openat", dir, name, oPath.or(oDirectory)).keep('f')
		g.add("dup3", next, dir, noFlags)
		g.add("close", next)
	}
	g.furnish(dir)
	g.visit(dir)
	g.actor, g.deep = parent, false
	g.add("kill", child.operand())
}

// visit makes some calls from a directory, and releases it.
func (g *generator) visit(dir operand) {
	g.add("fchdir", dir)
	g.release(dir, 0, dirSlots)
	g.someCalls()
	g.someCalls()
	g.add("chdir", cString(g.tree()))
}

func (g *generator) inRemovedDir() {
	path := cString(g.tree() + "/gone")
	g.add("mkdirat", atCwd, path, octal(0o755))
	dir := g.add("openat", atCwd, path, oRead.or(oDirectory)).keep('d')
	if _, exists := oldCallNumbers["rmdir"]; exists {
		g.add("rmdir", path)
	} else {
		g.add("unlinkat", atCwd, path, atRemoveDir)
	}
	g.visit(dir)
}

// followChain writes through about as many links as the kernel follows.
func (g *generator) followChain() {
	g.names++
	link := func(i int) string { return fmt.Sprint("chain", g.names, "-", i) }
	length := 39 + g.IntN(3)
	for i := range length {
		g.add("symlinkat", cString(link(i+1)), atCwd, cString(g.box+"/side/"+link(i)))
	}
	path := cString(g.box + "/side/" + link(0))
	for range 2 {
		open := g.add("openat", atCwd, path, oWrite.or(oCreate), octal(0o644))
		open.manner = chained
		g.add("close", open.keep('f'))
	}
	g.add("truncate", path, g.length()).manner = chained
}

// reopenMemory reaches a file that is in no directory, as "/dev/fd/63" does.
func (g *generator) reopenMemory() {
	g.useByDescriptor(g.add("memfd_create", cString("memory"), noFlags).keep('m'))
}

// outliveName uses a file that has lost the name by which it was opened, and may have another.
func (g *generator) outliveName() {
	path := cString(pickOne(g.Rand, "", "d/", "hooks/") + pickOne(g.Rand, fileNames...))
	fd := g.add("openat", atCwd, path, pickOne(g.Rand, oRead, oReadWrite).or(oCreate).or(oNonblock), octal(0o644)).keep('m')
	if g.oneIn(2) {
		g.add("linkat", atCwd, path, atCwd, cString(g.sidePath()), noFlags)
	}
	g.add("unlinkat", atCwd, path, noFlags)
	g.useByDescriptor(fd)
}

// useByDescriptor changes a file with no use of its name, and closes it.
func (g *generator) useByDescriptor(fd operand) {
	const slot = allSlots + 20
	g.add("dup3", fd, decimal(slot), noFlags)
	path := cString(g.ownLink(slot))
	g.add("close", g.add("openat", atCwd, path, g.openFlags().or(oNonblock), octal(0o644)).keep('f'))
	g.add("truncate", path, g.length())
	g.add("ftruncate", fd, g.length())
	g.add("fchmodat", atCwd, path, g.dirMode(0o755))
	g.add("fchmod", fd, g.dirMode(0o700))
	g.describe(fd)
	g.add("close", decimal(slot))
	g.add("close", fd)
}

// newOrOldFile returns a path, and flags that open it for writing.
func (g *generator) newOrOldFile() (path, flags operand) {
	g.add("umask", octal(0o022))
	if g.oneIn(2) {
		return g.sideFile(unix.S_IFREG), oReadWrite.or(g.sometimes(2, oCreate, oTruncate))
	}
	return cString(g.sidePath()), oReadWrite.or(oCreate)
}

// lockAfterClose and the next two fail if anything else still holds a file that the command has closed.
func (g *generator) lockAfterClose() {
	path, flags := g.newOrOldFile()
	lock := g.locker()
	for range 3 {
		fd := g.add("openat", atCwd, path, flags, octal(0o644)).keep('f')
		lock(fd)
		if g.oneIn(4) {
			g.as(g.otherActor(), func() {
				rival := g.add("openat", atCwd, path, oReadWrite).keep('r')
				lock(rival)
				g.add("close", rival)
			})
		}
		g.add("close", fd)
		if g.oneIn(2) { // an open that the gate does not see, and so cannot delay
			fd = g.add("openat", atCwd, path, oRead).keep('f')
			lock(fd)
			g.add("close", fd)
		}
	}
}

func (g *generator) execAfterClose() {
	const program = "#!/bin/true\n"
	path, flags := g.newOrOldFile()
	fd := g.add("openat", atCwd, path, flags, octal(pickOne(g.Rand, 0o755, 0o644))).keep('f')
	g.add("write", fd, cString(program), decimal(len(program)))
	if !g.oneIn(3) {
		g.add("fchmod", fd, octal(0o755))
	}
	if g.oneIn(4) {
		g.add("exec", path)
	}
	g.add("close", fd)
	g.add("exec", path)
}

func (g *generator) lease(fd, kind operand) {
	g.add("fcntl", fd, named("F_SETLEASE", unix.F_SETLEASE), kind)
}

var readLease, writeLease = named("F_RDLCK", unix.F_RDLCK), named("F_WRLCK", unix.F_WRLCK)

func (g *generator) leaseAfterClose() {
	path, flags := g.newOrOldFile()
	fd := g.add("openat", atCwd, path, flags, octal(0o644)).keep('f')
	if g.oneIn(2) {
		g.lease(fd, writeLease)
	}
	g.add("close", fd)
	fd = g.add("openat", atCwd, path, oRead).keep('f')
	g.lease(fd, pickOne(g.Rand, readLease, writeLease))
	g.add("close", fd)
}

// openRacing adds an open beside which another thread may be opening too.
func (g *generator) openRacing(r register, path, flags operand, how manner) {
	s := g.add("openat", atCwd, path, flags, octal(0o644))
	s.manner, s.racy, s.into = how, true, r
}

// interrupt signals an actor that is waiting. SIGUSR1 ends its call, and SIGUSR2 restarts it.
func (g *generator) interrupt(target actor, signal unix.Signal) {
	g.add("interrupt", target.operand(), named(unix.SignalName(signal), int(signal)), pickOne(g.Rand, named("the thread", 0), named("the process", 1)))
}

// breakLease has a call wait for a lease, whose holder needs the gate meanwhile.
func (g *generator) breakLease() {
	path, waiter := g.sideFile(unix.S_IFREG), g.otherActor()
	g.add("truncate", path, decimal(9))
	held := g.add("openat", atCwd, path, oRead).keep('h')
	g.lease(held, pickOne(g.Rand, readLease, writeLease))
	truncates := g.oneIn(3)
	g.as(waiter, func() {
		if g.oneIn(2) {
			g.add("openat", atCwd, path, oWrite.or(oNonblock).or(oTruncate))
		}
		if truncates {
			g.add("truncate", path, decimal(2)).manner = inBackground
		} else {
			g.openRacing('w', path, oWrite.or(g.sometimes(2, oCreate, oTruncate)), inBackground)
		}
	})
	g.add("nap", decimal(1000))
	g.add("mkdirat", atCwd, cString(g.sidePath()), octal(0o755))
	if g.oneIn(2) {
		g.interrupt(waiter, pickOne(g.Rand, unix.SIGUSR1, unix.SIGUSR2))
	}
	g.stat(held, cString(""), atEmptyPath)
	g.add("close", held)
	g.add("join", waiter.operand())
	if !truncates {
		g.as(waiter, func() { g.add("close", register('w').operand()) })
	}
}

// meetAtFIFO has a writer and a reader wait for each other.
func (g *generator) meetAtFIFO() {
	path, first := g.sideFile(unix.S_IFIFO), g.otherActor()
	writer, reader := first, g.actor
	openWriter := func(how manner) { g.openRacing('w', path, oWrite.or(g.sometimes(2, oCreate, oTruncate)), how) }
	openReader := func(how manner) { g.openRacing('r', path, oRead.or(g.sometimes(4, oCreate, oTruncate)), how) }
	if g.oneIn(3) {
		writer, reader, openWriter, openReader = reader, writer, openReader, openWriter
	}
	g.as(first, func() { openWriter(inBackground) })
	if g.oneIn(2) {
		g.interrupt(first, unix.SIGUSR2)
	}
	openReader(0)
	g.add("join", first.operand())
	w, r := register('w').operand(), register('r').operand()
	g.as(writer, func() {
		g.describe(w)
		g.write(w)
		g.add("close", w)
	})
	g.as(reader, func() {
		g.add("read", r, outText(16), decimal(16))
		g.add("read", r, outText(16), decimal(16))
		g.add("close", r)
	})
}

// leaveFIFO has a writer give up or die, after which a reader must find no trace of it.
func (g *generator) leaveFIFO() {
	path, flags := g.sideFile(unix.S_IFIFO), oWrite.or(g.sometimes(2, oCreate, oTruncate))
	var reading manner
	if g.oneIn(3) {
		// A known difference: init waits in the writer's place, and learns of its death only a moment later.
		reading = untilSettled
		writer := g.fork()
		g.as(writer, func() { g.openRacing('w', path, flags, inBackground) })
		g.add("nap", decimal(2000))
		g.add("kill", writer.operand())
	} else {
		writer := g.otherActor()
		g.as(writer, func() { g.openRacing('w', path, flags, inBackground) })
		g.interrupt(writer, unix.SIGUSR1)
	}
	fd := g.add("openat", atCwd, path, oRead.or(oNonblock)).keep('r')
	g.add("read", fd, outText(16), decimal(16)).manner = reading
	g.add("close", fd)
	g.add("openat", atCwd, path, oWrite.or(oNonblock))
}

// waitForWriter has a reader give up. Its flags make the open look like a change.
func (g *generator) waitForWriter() {
	path, reader := g.sideFile(unix.S_IFIFO), g.otherActor()
	g.as(reader, func() { g.openRacing('r', path, oRead.or(pickOne(g.Rand, oCreate, oTruncate)), inBackground) })
	g.interrupt(reader, unix.SIGUSR1)
	g.add("openat", atCwd, path, oWrite.or(oNonblock))
}

// serve connects to a socket of the sequence's own, which may have moved since it was bound.
func (g *generator) serve() {
	path, server := g.sidePath(), g.socket('s')
	g.add("umask", octal(0o022))
	address, size := g.socketAddress(path)
	g.add("bind", server, address, size)
	if !g.oneIn(5) {
		g.add("listen", server, decimal(4))
	}
	if g.oneIn(2) {
		moved := g.sidePath()
		g.add("renameat", atCwd, cString(path), atCwd, cString(moved))
		address, size = g.socketAddress(pickOne(g.Rand, moved, moved, path))
	}
	g.as(g.otherActor(), func() {
		client := g.socket('c')
		g.add("connect", client, address, size)
		g.write(client)
		g.add("close", client)
	})
	g.add("close", server)
}

// crowd has all actors make a directory at once, each with its own umask if it has one.
func (g *generator) crowd() {
	for a := range lastingActors {
		g.as(a, func() { g.add("mkdirat", atCwd, cString(g.sidePath()), octal(0o777)).manner = inBackground })
	}
	for a := range lastingActors {
		g.add("join", a.operand())
	}
}
