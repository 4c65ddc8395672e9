// Package sbpl judges requests against the text of a Seatbelt profile, without
// a Mac. It knows the part of the language that sbx writes and rejects the rest.
// It imports nothing of sbx's, so that it can serve as a second opinion.
package sbpl

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Request is one operation that a process tries. Fields that do not apply are left empty.
type Request struct {
	Operation string
	// Path is the real path of a file or a Unix socket.
	Path string
	// Type is the file's: "DIRECTORY", "SYMLINK", or "" for any other.
	Type string
	// Name is that of a Mach service, a sysctl, a shared memory object or an IOKit class.
	Name string
	XPC  bool
	// Local and Remote are the ends of an IP socket.
	Local, Remote Address
	// Number is the command of an ioctl or fcntl, or a socket's protocol.
	Number uint64
	// Domain is a socket's, such as "AF_UNIX".
	Domain string
	// Extension is one that the process holds for Path.
	Extension string
	// SameSandbox is set if the process acted on is in the sandbox.
	SameSandbox bool
}

// An Address is one end of an IP socket. The zero Address is none.
type Address struct {
	Port          uint16
	Loopback, UDP bool
}

// A Verdict is the answer to a Request.
type Verdict struct {
	Allowed bool
	// Line is where the deciding rule starts, and Reason the comment above it.
	Line   int
	Reason string
}

// operations are all that this package knows. A "*" stands for those that start alike.
const operations = ` default appleevent-send lsopen pseudo-tty signal mach-lookup mach-priv-task-port iokit-open` +
	` file-clone file-ioctl file-read* file-read-data file-read-metadata file-write* file-write-create file-write-data file-write-mode file-write-unlink` +
	` ipc-sysv-sem ipc-posix-sem ipc-posix-shm* ipc-posix-shm-read-data network-bind network-inbound network-outbound` +
	` process-exec process-fork process-info* process-info-pidinfo sysctl-read sysctl-write system-fcntl system-socket `

func known(operation string) bool { return strings.Contains(operations, " "+operation+" ") }

type rule struct {
	Verdict
	operations []string
	// filters are alternatives. With none the rule matches everything.
	filters []filter
}

// A Profile is a parsed profile.
type Profile struct{ rules []rule }

// Parse reads a profile, which must start with its version and a default.
func Parse(text string) (*Profile, error) {
	forms, err := (&reader{rest: text, line: 1}).forms(false)
	if err != nil {
		return nil, err
	}
	if len(forms) < 2 || forms[0].head() != "version" || len(forms[0].items) != 2 || forms[0].items[1].text != "1" {
		return nil, errors.New("want (version 1) and then rules")
	}
	p := &Profile{}
	for i, f := range forms[1:] {
		r, err := parseRule(f)
		if err != nil {
			return nil, err
		}
		if isDefault := slices.Contains(r.operations, "default"); isDefault != (i == 0) || isDefault && len(r.filters)+len(r.operations) > 1 {
			return nil, f.errorf("the first rule, and no other, must be a plain default")
		}
		p.rules = append(p.rules, r)
	}
	return p, nil
}

func parseRule(f form) (r rule, err error) {
	if f.head() != "allow" && f.head() != "deny" {
		return r, f.errorf("want allow or deny")
	}
	r.Verdict = Verdict{Allowed: f.head() == "allow", Line: f.line, Reason: f.comment}
	for _, item := range f.items[1:] {
		switch {
		case item.kind == kindSymbol && known(item.text) && len(r.filters) == 0:
			r.operations = append(r.operations, item.text)
		case item.kind != kindList:
			return r, item.errorf("unknown or misplaced operation %q", item.text)
		case item.head() == "with":
			if len(item.items) != 3 || item.items[1].text != "message" || item.items[2].kind != kindString {
				return r, item.errorf("unknown modifier")
			}
		default:
			match, err := parseFilter(item, r.operations)
			if err != nil {
				return r, err
			}
			r.filters = append(r.filters, match)
		}
	}
	if len(r.operations) == 0 {
		return r, f.errorf("a rule with no operation")
	}
	return r, nil
}

// Check judges a request. The last rule that matches decides. Seatbelt is
// reported to prefer a rule for the very operation to a later one for its
// family, so a profile in which that makes a difference is an error.
func (p *Profile) Check(req Request) (Verdict, error) {
	if !known(req.Operation) || req.Operation == "default" || strings.HasSuffix(req.Operation, "*") {
		return Verdict{}, fmt.Errorf("unknown operation %q", req.Operation)
	}
	last := p.rules[0].Verdict
	if req.Operation == "file-clone" { // which is reported to be outside (deny default)
		last = Verdict{Allowed: true}
	}
	var exact *Verdict
	for i := range p.rules {
		r := &p.rules[i]
		named := slices.Contains(r.operations, req.Operation)
		inFamily := slices.ContainsFunc(r.operations, func(op string) bool {
			family, ok := strings.CutSuffix(op, "*")
			return ok && strings.HasPrefix(req.Operation, family)
		})
		if (named || inFamily) && (len(r.filters) == 0 || anyMatches(r.filters, &req)) {
			last = r.Verdict
			if named {
				exact = &r.Verdict
			}
		}
	}
	if exact != nil && exact.Allowed != last.Allowed {
		return Verdict{}, fmt.Errorf("lines %d and %d disagree about %s, and it is not certain which wins", exact.Line, last.Line, req.Operation)
	}
	return last, nil
}
