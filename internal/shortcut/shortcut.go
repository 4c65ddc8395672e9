// Package shortcut runs a kept command before most of sbx has been initialised, which takes longer than the command does.
//
// It understands nothing of the call. An ordinary client tells its keeper the [Invocation] that it was started by. The
// keeper remembers that client's call, and gives its socket a second name, which is made from the Key. The next
// process with the same Key connects there at once, and sends only its Invocation and its streams. The keeper makes the
// same call for it, under the settings as they are then, and answers as it would any client.
//
// If the command just exits, so does the process, with the answers unread. If there is anything else to do, such as
// a message to print or a signal to pass on, sbx starts up as usual, and its client takes over the connection.
//
// Go initialises packages in the order of their names, as far as their imports allow, and nearly all import package
// unicode. This one must not, by any route, so that it comes before those.
package shortcut

import (
	"hash/fnv"
	"strconv"
)

// An Invocation is how a process was started, if that is a way in which a shortcut can be taken.
type Invocation struct {
	// Key has all that a client's call depends on but Env and Tail: the program, the flags, the directory and what a command inherits.
	Key string
	// Env is the environment, which the client must pass on as it is. It is nil if all of it is in the Key, as it is for an agent's shell.
	Env []string
	// Tail are the last arguments, which are the command's last too.
	Tail []string
	// Parent is the process that the sandbox must be kept for, if the flags do not name the sandbox, and otherwise 0.
	Parent int
}

// Own is this process's, or nil. Taken, if not 0, is a connection on which a keeper has been sent it.
var (
	Own   *Invocation
	Taken int
)

// Suffix ends the second names of a keeper's socket, which lie beside the first.
const Suffix = ".shortcut"

// Name returns the second name for a Key. Keys that share one only find no shortcut.
func Name(key string) string {
	h := fnv.New64a()
	h.Write([]byte(key))
	return strconv.FormatUint(h.Sum64(), 16) + Suffix
}

// Mark starts the text that stands in for a client's greeting. The Key follows, and then Env, an empty word and the Tail, with a NUL after each word.
// With it come the three streams, and an eventfd to which the keeper adds one of these.
const Mark = "\x00"

const (
	// Exited, plus the command's exit status, says that the client has nothing to do but exit with that.
	Exited = 1
	// Attend says that it has.
	Attend = 1 << 9
)

// split returns the Tail of a command line, and whether the sandbox is the calling agent's.
// It knows only flags that ask nothing of the client but to pass them on.
func split(args []string) (tail []string, forAgent bool) {
	const role = "--sbx-"
	if len(args) < 2 || args[1][:min(len(args[1]), len(role))] == role {
		return nil, false
	} else if isShell(args[0]) {
		return args[1:], true
	} else if args[1] != "run" {
		return nil, false
	}
	named := false
	for rest := args[2:]; len(rest) > 1; {
		switch rest[0] {
		case "--", "-c":
			if named == forAgent || rest[0] == "-c" && len(rest) > 2 {
				return nil, false
			}
			return rest[1:], forAgent
		case "--keep":
			named, rest = true, rest[2:]
		case "--keep-for-agent":
			forAgent, rest = true, rest[1:]
		case "-q", "--quiet":
			rest = rest[1:]
		case "--workspace", "--owner", "--timeout", "--allow-host", "--deny-host", "--preset":
			rest = rest[2:]
		default:
			return nil, false
		}
	}
	return nil, false
}

func isShell(program string) bool {
	const shell = "/sbx-shell"
	program = "/" + program
	return program[max(0, len(program)-len(shell)):] == shell
}
