package expect

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/fspath"
	"sbx/internal/pack"
	"sbx/netproxy"
	"sbx/profile"
)

// A task is a line as the probe gets it.
type task struct {
	Action Action
	Target string
	// Untried, if set, is why there is nothing to try.
	Untried    string
	RulesAllow bool
	// Real is where a path leads outside the sandbox, and Outside is what is there.
	Real    string
	Outside identity
	// Digest is that of a variable's value outside.
	Digest [sha256.Size]byte
}

// An identity tells a file from its masked copy. It is zero for no file.
type identity struct{ Device, Inode uint64 }

func identify(path string) identity {
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil {
		return identity{}
	}
	return identity{uint64(st.Dev), st.Ino} //nolint:unconvert // narrower on macOS
}

// identifyOpen goes by what an open gives. With no mount, stat shows the real file.
func identifyOpen(path string) identity {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return identify(path)
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	_ = unix.Fstat(fd, &st)                 // it is open
	return identity{uint64(st.Dev), st.Ino} //nolint:unconvert // narrower on macOS
}

func digest(value string) [sha256.Size]byte { return sha256.Sum256([]byte(value)) }

func init() { backend.RoleExpect.Serve(0, serveProbe) }

// findings are the probe's answer.
type findings struct {
	Attempts []attempt
	// Left is what the probe made and the sandbox would not let it remove, children first.
	Left []string
}

func (f *findings) remove(path string) {
	if os.Remove(path) != nil {
		f.Left = append(f.Left, path)
	}
}

// serveProbe tries the lines in the sandbox, so that none depends on a tool being installed.
func serveProbe([]string) error {
	input, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	var tasks []task
	if err := pack.Unmarshal(input, &tasks); err != nil {
		return err
	}
	attempts := make([]attempt, len(tasks))
	found := findings{Attempts: attempts}
	for i, t := range tasks {
		switch {
		case t.Untried != "":
			attempts[i] = attempt{untried, t.Untried}
		case t.Action == Read:
			attempts[i] = t.read()
		case t.Action == Write:
			attempts[i] = t.write(found.remove)
		case t.Action == Env:
			attempts[i] = t.lookUp(os.Environ())
		default:
			if attempts[i], err = t.connect(); err != nil {
				return err
			}
		}
	}
	_, err = os.Stdout.Write(pack.Marshal(found))
	return err
}

// open neither reads nor writes, so no time stamp moves.
func open(path string, flags int) error {
	fd, err := unix.Open(path, flags|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0o600)
	if err == nil {
		unix.Close(fd)
	}
	return err
}

func (t task) attempt(err error) attempt {
	switch {
	// The last two come after the checks: a running program, and a FIFO or socket with nobody there.
	case err == nil || errors.Is(err, unix.ETXTBSY) || errors.Is(err, unix.ENXIO):
		return attempt{Outcome: succeeded}
	case t.Outside == identity{} && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR)):
		return attempt{untried, "it does not exist here"}
	}
	return attempt{refused, err.Error()}
}

func (t task) read() attempt {
	err := open(t.Target, unix.O_RDONLY)
	if err == nil && !t.RulesAllow && identifyOpen(t.Target) != t.Outside {
		return attempt{refused, "the command sees a masked copy"}
	}
	return t.attempt(err)
}

func (t task) write(remove func(string)) attempt {
	switch err := open(t.Target, unix.O_WRONLY); {
	case errors.Is(err, unix.EISDIR):
		return t.attempt(t.create(t.Real+"/.sbx-test-"+rand.Text(), remove))
	case errors.Is(err, fs.ErrNotExist):
		return t.attempt(t.create(t.Real, remove))
	default:
		return t.attempt(err)
	}
}

// create tries to make a file and its missing parents, and removes what it
// made. Where that should succeed, asking the kernel about the directory is enough.
func (t task) create(path string, remove func(string)) error {
	missing := missingPaths(path)
	if len(missing) == 0 {
		return unix.EEXIST
	}
	if t.RulesAllow && unix.Access(fspath.Parent(missing[0]), unix.W_OK|unix.X_OK) == nil {
		return nil
	}
	for _, dir := range missing[:len(missing)-1] {
		if err := unix.Mkdir(dir, 0o700); err != nil {
			return err
		}
		defer remove(dir)
	}
	err := open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err == nil {
		remove(path)
	}
	return err
}

// missingPaths returns path and its parents as far as they do not exist, parents first.
func missingPaths(path string) (missing []string) {
	for ; ; path = fspath.Parent(path) {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return missing
		}
		missing = slices.Insert(missing, 0, path)
	}
}

func (t task) lookUp(inside profile.Environ) attempt {
	switch value, ok := inside.Lookup(t.Target); {
	case !ok:
		return attempt{refused, "it is not set in the sandbox"}
	case !t.RulesAllow && digest(value) != t.Digest:
		return attempt{refused, "the command sees another value"}
	}
	return attempt{Outcome: succeeded}
}

// connect asks the proxy, which is offline: what it allows then fails as a bad gateway.
func (t task) connect() (attempt, error) {
	proxy, err := url.Parse(os.Getenv("HTTPS_PROXY"))
	if err != nil {
		return attempt{}, err
	}
	conn, err := net.Dial("tcp", proxy.Host)
	if err != nil {
		return attempt{}, err
	}
	defer conn.Close()
	_, err = netproxy.Connect(context.Background(), conn, destination(t.Target), proxy.User)
	answer, _ := errors.AsType[*netproxy.ConnectError](err)
	switch {
	case answer != nil && answer.Status == http.StatusForbidden:
		return attempt{refused, "the proxy refused it"}, nil
	case err == nil || answer != nil && answer.Status == http.StatusBadGateway:
		return attempt{Outcome: succeeded}, nil
	}
	return attempt{}, err
}
