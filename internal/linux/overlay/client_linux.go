// Package overlay makes the overlay mounts for a workspace's layers.
//
// Two overlay mounts of one directory see neither each other's new files nor each
// other's locks. So one process for each workspace, the holder, mounts every layer
// once, and hands each sandbox a copy of that mount. It starts on demand, in
// namespaces of its own, and ends a while after its last client has gone. Where
// it can mount no overlay on a temporary directory, it keeps that linked instead.
package overlay

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/layer"
	"sbx/internal/linux/resident"
	"sbx/internal/nofollow"
	"sbx/profile"
)

// socketsDir is in the state directory. It ends in the version of the messages,
// since a holder may outlast the binary that started it.
const socketsDir = "holders-1"

// A request asks for mounts. With no Wants it asks for a [Client.Refresh].
type request struct {
	Wants  []want
	Veiled []string
}

// A want repeats the fields of a [layer.Layer], so that a change to that is none to the messages.
type want struct {
	Path                 string
	Kind                 layer.Kind
	Real, Veiled, Masked []string
	// Name is that of the layer's directory, and Lower the directory at Path as the client sees it.
	Name  string
	Lower nofollow.FileID
}

// An outcome is what has become of a want.
type outcome struct {
	Error  string
	Linked bool
}

// A reply has an outcome for each want, and comes with a mount for each that has succeeded, if the holder may mount.
type reply struct {
	Outcomes []outcome
	// Incapable is set if the holder may not mount at all.
	Incapable bool
}

// A Client keeps the holder, and so the mounts, alive until it is closed.
type Client struct {
	// Layers are those that can be used, and Mounts has a detached mount for each of them that shows the host's files, unless Incapable is set.
	Layers []layer.Layer
	Mounts []int
	// Missing says why the first of the others cannot, or is "".
	Missing string
	// Incapable is set if the host lets sbx mount nothing.
	Incapable bool

	// asked is what Open was given.
	asked   []want
	mu      sync.Mutex
	channel *backend.Channel
	// unanswered counts the refreshes that have been asked for, and not waited for.
	unanswered int
}

// A Starter starts a holder in namespaces where it may mount. It passes on the arguments, and the files from [resident.ListenerFD] on.
type Starter func(args []string, files ...*os.File) error

const (
	// startPatience bounds the wait for another run, which may have been stopped just as it was starting the holder.
	startPatience = 2 * time.Second
	// answerPatience bounds the wait for a holder that has been stopped.
	answerPatience = 10 * time.Second
	// maxOverlays leaves room in one message for the other descriptors that init needs.
	maxOverlays = backend.MaxFiles - 8
)

func wantsOf(places profile.Places, layers []layer.Layer) (wants []want) {
	dir := layer.DirOf(places)
	for _, l := range layers {
		if l.Overlaid() && len(wants) < maxOverlays {
			wants = append(wants, want{l.Path, l.Kind, l.Real, l.Veiled, l.Masked, dir.Name(l.Path), nofollow.IDAt(unix.AT_FDCWD, l.Path)})
		}
	}
	return wants
}

// Serves reports whether Open would ask for the same mounts now, given the layers.
func (c *Client) Serves(places profile.Places, layers []layer.Layer) bool {
	return slices.EqualFunc(c.asked, wantsOf(places, layers), func(a, b want) bool {
		return a.Path == b.Path && a.Lower == b.Lower && slices.Equal(a.Real, b.Real)
	})
}

// Open gets the layers from the workspace's holder. If the host allows none, the Client says why.
func Open(places profile.Places, layers []layer.Layer, start Starter) *Client {
	wants := wantsOf(places, layers)
	c := &Client{asked: wants}
	answer, err := c.connect(places, request{Wants: wants}, start)
	if err != nil {
		c.Close()
		return &Client{Missing: err.Error()}
	}
	c.Incapable = answer.Incapable
	for _, l := range layers {
		var o outcome
		switch {
		case !l.Overlaid() && c.Incapable:
			o.Error = errIncapable.Error()
		case !l.Overlaid():
		case len(answer.Outcomes) == 0:
			o.Error = "there are too many layers"
		default:
			o, answer.Outcomes = answer.Outcomes[0], answer.Outcomes[1:]
		}
		if o.Linked {
			l = l.AsLinked()
		}
		if o.Error == "" {
			c.Layers = append(c.Layers, l)
		} else if c.Missing == "" {
			c.Missing = places.Tilde(l.Path) + ": " + o.Error
		}
	}
	return c
}

var errIncapable = errors.New("this host gives sbx no capability to mount")

// Drop takes out each layer that objection gives a reason against.
func (c *Client) Drop(objection func(layer.Layer) string) {
	layers, mounts := c.Layers, c.Mounts
	c.Layers, c.Mounts = nil, nil
	for _, l := range layers {
		var own []int
		if l.Overlaid() && !c.Incapable {
			own, mounts = mounts[:1], mounts[1:]
		}
		if why := objection(l); why == "" {
			c.Layers, c.Mounts = append(c.Layers, l), append(c.Mounts, own...)
		} else {
			c.Missing = cmp.Or(c.Missing, l.Path+": "+why)
			closeAll(own)
		}
	}
}

func closeAll(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}

func (c *Client) connect(places profile.Places, r request, start Starter) (reply, error) {
	dir, sockets := layer.DirOf(places).Path, filepath.Join(places.State, socketsDir)
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.MkdirAll(sockets, 0o700)); err != nil {
		return reply{}, err
	}
	address, err := resident.Open(sockets, dir)
	if err != nil {
		return reply{}, err
	}
	defer address.Close()
	startHolder := func(socket string, files ...*os.File) error {
		return start([]string{string(backend.RoleLayers), dir, socket}, files...)
	}
	for began, started := time.Now(), false; ; {
		answer, err := c.ask(address, r)
		if err == nil || errors.Is(err, errSilent) {
			return answer, err
		} else if started || time.Since(began) > startPatience {
			return answer, fmt.Errorf("the process that mounts the layers did not start: %w", err)
		}
		if started, err = address.Start(startHolder); err != nil {
			return answer, err
		} else if !started {
			time.Sleep(time.Millisecond)
		}
	}
}

var errSilent = errors.New("the process that mounts the layers does not answer")

func (c *Client) ask(address resident.Address, r request) (answer reply, err error) {
	if c.channel, err = address.Dial(); err != nil {
		return answer, err
	}
	if answer, c.Mounts, err = c.exchange(r); err != nil {
		c.Close()
	} else if len(c.Mounts) != answer.overlays() {
		c.Close()
		err = unix.EMFILE
	}
	return answer, err
}

func (r reply) overlays() (n int) {
	for _, o := range r.Outcomes {
		if o.Error == "" && !r.Incapable {
			n++
		}
	}
	return n
}

func (c *Client) exchange(r request) (reply, []int, error) {
	_ = backend.Send(c.channel, r) // if the holder has gone, Receive says so
	return receive(c.channel)
}

func receive(channel *backend.Channel) (reply, []int, error) {
	timer := time.AfterFunc(answerPatience, func() { channel.Close() })
	answer, fds, err := backend.Receive[reply](channel)
	if !timer.Stop() {
		err = errSilent
	}
	return answer, fds, err
}

// Refresh has the holder show in the layers what has changed outside, while the caller goes on to prepare a command.
// veiled are more paths to keep out of them, as with [layer.Layer.Veiled].
func (c *Client) Refresh(veiled ...string) {
	// Nobody waits for one that no command follows. Too many answers would fill the socket.
	const mostUnanswered = 16
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.await(mostUnanswered); c.channel != nil && len(c.Layers) > 0 && backend.Send(c.channel, request{Veiled: veiled}) == nil {
		c.unanswered++
	}
}

// Await returns once every Refresh has been made, as it must before a command starts.
func (c *Client) Await() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.await(0)
}

func (c *Client) await(leave int) {
	for ; c.unanswered > leave && c.channel != nil; c.unanswered-- {
		_, _, _ = receive(c.channel) // with the holder gone the mounts still work
	}
}

// Close lets the holder end. Nothing may use the layers any more.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	closeAll(c.Mounts)
	if c.channel != nil {
		c.channel.Close()
	}
	c.channel, c.Mounts = nil, nil
}

func fdPath(fd int) string { return fmt.Sprint("/proc/self/fd/", fd) }
