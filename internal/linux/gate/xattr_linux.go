package gate

import (
	"encoding/binary"
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// The limits of extended attributes, from linux/limits.h.
const maxAttributeName, maxAttributeValue = 255, 64 << 10

func (r *request) attributeName(address uint64) (string, error) {
	attribute, err := r.text(address)
	if errors.Is(err, unix.ENAMETOOLONG) || err == nil && (attribute == "" || len(attribute) > maxAttributeName) {
		err = unix.ERANGE
	}
	return attribute, err
}

// findsFileFirst reports whether this kernel looks up the file of a call on an extended attribute before it judges the rest, as Linux 6.1 does.
func (r *request) findsFileFirst() bool {
	noName, _ := unix.BytePtrFromString("") // it holds no NUL
	return !errors.Is(rawCall(uintptr(r.call), -1, noName, 0, 0), unix.ERANGE)
}

// An attributeChange is what a call is to set, or else why it is invalid.
type attributeChange struct {
	name    string
	value   []byte
	flags   int
	invalid error
}

func (r *request) attributeChange(name, value, size uint64, flags int) attributeChange {
	c := attributeChange{flags: flags}
	switch c.name, c.invalid = r.attributeName(name); {
	case flags&^(unix.XATTR_CREATE|unix.XATTR_REPLACE) != 0:
		c.invalid = unix.EINVAL
	case c.invalid != nil:
	case size > maxAttributeValue:
		c.invalid = unix.E2BIG
	default:
		if c.value, _ = r.read(value, make([]byte, size)); uint64(len(c.value)) < size { // a short read is the error
			c.invalid = unix.EFAULT
		}
	}
	return c
}

func (c attributeChange) by(set func(file) error) modeCall {
	call := unless(c.invalid, set)
	call.withholds = aclWithholds(c.name, c.value)
	return call
}

func (c attributeChange) byName() modeCall {
	return c.by(func(f file) error { return unix.Setxattr(f.exactly(), c.name, c.value, c.flags) })
}

// setxattr serves the three old forms of that call. It gets at least those whose value is as long as an ACL, which sets the mode too.
func (r *request) setxattr() answer {
	c := r.attributeChange(r.args[1], r.args[2], r.args[3], r.int(4))
	switch {
	case c.invalid != nil && !r.findsFileFirst():
		return result(c.invalid)
	case r.call == unix.SYS_SETXATTR:
		return r.changeMode(r.here(0), 0, c.byName())
	case r.call == unix.SYS_LSETXATTR:
		return r.changeMode(r.here(0), unix.AT_SYMLINK_NOFOLLOW, c.byName())
	}
	return r.setxattrOf(r.int(0), c)
}

func (r *request) setxattrOf(fd int, c attributeChange) answer {
	// Some kernels take AT_FDCWD for the working directory. This call only asks, since its name is not valid.
	if fd == unix.AT_FDCWD && !errors.Is(unix.Fsetxattr(fd, "none", nil, 0), unix.EBADF) {
		return r.changeModeHere(c.byName())
	} else if r.Bare != nil {
		return r.changeHeld(fd, c.byName())
	}
	return r.changeModeAt(fd, c.by(func(f file) error { return unix.Fsetxattr(f.fd, c.name, c.value, c.flags) }))
}

// setxattrat has the value, its size and the flags in a structure.
func (r *request) setxattrat() answer {
	const size = 16
	// The kernel may lack the call, and judges the structure's size first.
	if _, _, errno := unix.Syscall6(unix.SYS_SETXATTRAT, 0, 0, 0, 0, 0, uintptr(r.args[5])); errno != unix.EFAULT {
		return result(errno)
	}
	args, _ := r.read(r.args[4], make([]byte, r.args[5])) // a short read is the error
	switch flags := r.int(2); {
	case uint64(len(args)) < r.args[5]:
		return result(unix.EFAULT)
	case slices.ContainsFunc(args[size:], func(b byte) bool { return b != 0 }):
		return result(unix.E2BIG)
	case flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0:
		return result(unix.EINVAL)
	}
	order := binary.NativeEndian
	c := r.attributeChange(r.args[3], order.Uint64(args), uint64(order.Uint32(args[8:])), int(order.Uint32(args[12:])))
	if c.invalid != nil {
		return result(c.invalid)
	} else if text, err := r.text(r.args[1]); r.int(2)&unix.AT_EMPTY_PATH != 0 && (r.args[1] == 0 || err == nil && text == "") {
		return r.setxattrOf(r.int(0), c)
	}
	return r.changeMode(r.at(0), r.int(2), c.byName())
}

// aclWithholds is [modeCall.withholds] for an attribute. An ACL has a version, and then the tag and the rights of the owner.
func aclWithholds(attribute string, value []byte) uint32 {
	const ownersRights = 6
	if attribute != "system.posix_acl_access" || len(value) <= ownersRights {
		return 0
	}
	return listable &^ (uint32(value[ownersRights]) << 6)
}

// unless returns the call, or one that fails with invalid if that is set.
func unless(invalid error, call func(file) error) modeCall {
	if invalid != nil {
		call = func(file) error { return invalid }
	}
	return modeCall{attribute: true, make: call}
}
