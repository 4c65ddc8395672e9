package gate

import (
	"maps"
	"sync"

	"golang.org/x/sys/unix"
)

// With no IPC namespace, init makes the command's System V objects, with no key by which a
// process outside could come upon them. It keeps their keys itself, and lets the command use no others.

// An ipcName is a key or an identifier, with the call that makes objects of its kind.
type ipcName struct{ kind, number int }

type ipcObjects struct {
	mu sync.Mutex
	// made has the key and size of each object, by its identifier.
	made map[ipcName]ipcObject
}

type ipcObject struct {
	key  int
	size uint64
}

// ipcControls are the calls that look at and remove the objects of each kind.
var ipcControls = map[int]uintptr{unix.SYS_SHMGET: unix.SYS_SHMCTL, unix.SYS_SEMGET: unix.SYS_SEMCTL, unix.SYS_MSGGET: unix.SYS_MSGCTL}

func (r *request) serveIPC() (answer, bool) {
	o := &r.Bare.ipc
	switch r.call {
	case unix.SYS_SHMGET:
		return o.get(unix.SYS_SHMGET, r.int(0), r.args[1], r.int(2)), true
	case unix.SYS_SEMGET:
		return o.get(unix.SYS_SEMGET, r.int(0), uint64(uint32(r.args[1])), r.int(2)), true
	case unix.SYS_MSGGET:
		return o.get(unix.SYS_MSGGET, r.int(0), 0, r.int(1)), true
	case unix.SYS_SHMAT:
		return o.use(ipcName{unix.SYS_SHMGET, r.int(0)}, unix.IPC_STAT), true
	case unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP:
		return o.use(ipcName{unix.SYS_SEMGET, r.int(0)}, unix.IPC_STAT), true
	case unix.SYS_MSGSND, unix.SYS_MSGRCV:
		return o.use(ipcName{unix.SYS_MSGGET, r.int(0)}, unix.IPC_STAT), true
	case unix.SYS_SHMCTL:
		return o.use(ipcName{unix.SYS_SHMGET, r.int(0)}, r.int(1)), true
	case unix.SYS_SEMCTL:
		return o.use(ipcName{unix.SYS_SEMGET, r.int(0)}, r.int(2)), true
	case unix.SYS_MSGCTL:
		return o.use(ipcName{unix.SYS_MSGGET, r.int(0)}, r.int(1)), true
	}
	return pass, false
}

func (o *ipcObjects) get(kind, key int, size uint64, flags int) answer {
	o.mu.Lock()
	defer o.mu.Unlock()
	for name, found := range o.made {
		switch {
		case key == unix.IPC_PRIVATE || name.kind != kind || found.key != key:
		case flags&(unix.IPC_CREAT|unix.IPC_EXCL) == unix.IPC_CREAT|unix.IPC_EXCL:
			return result(unix.EEXIST)
		case size > found.size:
			return result(unix.EINVAL)
		default:
			return answer{kind: answerResult, value: name.number}
		}
	}
	if key != unix.IPC_PRIVATE && flags&unix.IPC_CREAT == 0 {
		return result(unix.ENOENT)
	}
	second := uintptr(size)
	if kind == unix.SYS_MSGGET {
		second = uintptr(flags)
	}
	id, _, errno := unix.Syscall(uintptr(kind), unix.IPC_PRIVATE, second, uintptr(flags))
	if errno != 0 {
		return result(errno)
	} else if o.made == nil {
		o.made = map[ipcName]ipcObject{}
	}
	o.made[ipcName{kind, int(id)}] = ipcObject{key, size}
	return answer{kind: answerResult, value: int(id)}
}

// use lets a call on one of the sandbox's objects go ahead. command is that of a control call.
func (o *ipcObjects) use(name ipcName, command int) answer {
	// These take a place in the kernel's table for the identifier: SHM_STAT, SEM_STAT and MSG_STAT, each with its _ANY.
	byIndex := map[int][2]int{unix.SYS_SHMGET: {13, 15}, unix.SYS_SEMGET: {18, 20}, unix.SYS_MSGGET: {11, 13}}[name.kind]
	o.mu.Lock()
	defer o.mu.Unlock()
	switch _, own := o.made[name]; {
	case !own || command == byIndex[0] || command == byIndex[1]:
		return result(unix.EINVAL)
	case command != unix.IPC_RMID:
		return pass
	}
	err := name.remove()
	// Memory can be attached again until its last user has let go, but has lost its key.
	if o.made[name] = (ipcObject{}); name.kind != unix.SYS_SHMGET {
		delete(o.made, name)
	}
	maps.DeleteFunc(o.made, func(other ipcName, object ipcObject) bool {
		if other.kind != unix.SYS_SHMGET || object != (ipcObject{}) {
			return false
		}
		_, err := unix.SysvShmCtl(other.number, unix.IPC_STAT, new(unix.SysvShmDesc))
		return err != nil
	})
	return result(err)
}

func (n ipcName) remove() error {
	// IPC_RMID is 0, so the arguments are the same for each kind.
	if _, _, errno := unix.Syscall(ipcControls[n.kind], uintptr(n.number), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func (o *ipcObjects) removeAll() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for name, object := range o.made {
		if name.kind != unix.SYS_SHMGET || object != (ipcObject{}) {
			_ = name.remove() // the user may have done so
		}
	}
	clear(o.made)
}
