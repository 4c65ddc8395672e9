// Package keep makes a sandbox last for many commands. A [Group] holds one in this process. A keeper is
// a process that holds a Group for others, and a [Client] runs a command in it, over a Unix socket:
//
//	client (streams, terminal, signals) --socket-- keeper (policy, proxy) --channel-- init -> commands
package keep

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"sbx/internal/backend"
	"sbx/internal/launch"
	"sbx/internal/pack"
	"sbx/profile"
)

// A Group is a kept sandbox as its users see it. Mostly that is one [launch.Sandbox]. But processes that share
// one can use each other's rights, so commands whose flags differ get a compartment each. So do those that come after
// a change which only opens something, if the running one cannot take it. Compartments reach each other's ports.
type Group struct {
	newBackend func(profile.Environ) backend.Backend
	// ownLoopback is [backend.Features.OwnLoopback]. sharesLoopback is set if servers listen on the host's, as they may even so.
	ownLoopback, sharesLoopback bool
	router                      launch.Router
	closed                      chan struct{}
	closing                     sync.Once

	mu           sync.Mutex
	compartments []*compartment
	policies     policies
	// active is when something was last seen running.
	active time.Time
	ports  publishing
}

type compartment struct {
	*launch.Sandbox
	// key is what the commands in it have in common, and settings are the last one's.
	key      string
	settings profile.Options
	// latest is the last policy that it was given, whether or not it could take all of it.
	latest *profile.Policy
	// retired is set once it takes no more commands.
	retired bool
	// commands counts those that are running, and survey is the latest.
	commands int
	// reserved counts all that it has ever had.
	reserved int
	// publish are the ports of its commands' --publish.
	publish []uint16
	survey  backend.Survey
}

func (c *compartment) isEmpty() bool { return c.commands == 0 && !c.survey.Busy }

// NewGroup returns a Group in which nothing has been built yet.
func NewGroup(newBackend func(profile.Environ) backend.Backend) *Group {
	g := &Group{newBackend: newBackend, closed: make(chan struct{}), active: time.Now()}
	b := newBackend(nil)
	defer b.Close()
	g.ownLoopback = b.Features().OwnLoopback
	g.sharesLoopback = !g.ownLoopback
	g.router.Saved = func() { go g.Refresh() }
	go g.tend()
	return g
}

// A wish is a command that is to run, and the flags and environment that its policy comes from.
type wish struct {
	settings profile.Options
	request  launch.Request
}

// A reservation is a place for one command, in a compartment that has its policy in force. It must be started or released.
type reservation struct {
	*compartment
	policy *profile.Policy
	// serial is the compartment's count of reservations if this was the only one, and otherwise 0.
	serial int
}

// Prepare builds the sandbox for commands with these settings and no flags.
func (g *Group) Prepare(settings profile.Options) error {
	place, err := g.reserve(wish{settings, launch.Request{Command: backend.Command{Env: settings.Env}}})
	if err == nil {
		g.release(place, nil)
	}
	return err
}

// StartFunc returns what starts a command under the settings, as they are then.
func (g *Group) StartFunc(settings profile.Options) launch.StartFunc {
	return func(r launch.Request, streams [3]*os.File, a launch.Audience) (launch.Job, error) {
		if a.Ready != nil {
			a.Ready()
		}
		place, err := g.reserve(wish{settings, r})
		return g.start(place, err, r, streams, a)
	}
}

var errClosed = errors.New("the sandbox has been closed")

func (g *Group) expect() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, c := range g.compartments {
		c.Expect()
	}
}

// reserve loads the policy under the lock, or an older one could overtake a newer.
func (g *Group) reserve(w wish) (reservation, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	policy, err := g.policies.load(w.settings)
	if err != nil {
		return reservation{}, err
	}
	c, err := g.place(policy, w.settings, w.request)
	if err != nil {
		return reservation{}, err
	}
	return g.count(c, policy), nil
}

// count makes a reservation, and then leads the other compartments' ports to it.
func (g *Group) count(c *compartment, policy *profile.Policy) reservation {
	place := reservation{compartment: c, policy: policy}
	if c.reserved++; c.commands == 0 {
		place.serial = c.reserved
	}
	if c.commands++; len(g.compartments) > 1 {
		g.surveyAll()
		g.arrange()
	}
	return place
}

// release ends a reservation, and returns notices for its command. left is what that has left running, or nil if it has not run.
func (g *Group) release(place reservation, left *backend.Survey) []profile.Notice {
	g.mu.Lock()
	defer g.mu.Unlock()
	if left == nil || place.serial != place.reserved { // another command may have changed that since
		left = new(place.Survey(false))
	}
	place.commands, place.survey, g.active = place.commands-1, *left, time.Now()
	g.arrange()
	return g.announcePorts(place.policy)
}

// start runs a command in the place that was reserved for it, unless that failed.
func (g *Group) start(place reservation, err error, r launch.Request, streams [3]*os.File, a launch.Audience) (launch.Job, error) {
	if err != nil {
		g.router.Flush(a)
		return nil, err
	}
	job, err := place.Start(place.policy, r, streams, a, func(left backend.Survey) []profile.Notice { return g.release(place, &left) })
	if err != nil {
		g.release(place, nil)
	}
	return job, err
}

// place returns the compartment for a command with this policy, which it builds if need be.
func (g *Group) place(policy *profile.Policy, settings profile.Options, r launch.Request) (*compartment, error) {
	select {
	case <-g.closed:
		return nil, errClosed
	default:
	}
	key := keyOf(policy.Places, settings, r)
	if own, err := g.updateAll(policy, settings, key); own != nil || err != nil {
		return own, err
	}
	return g.open(policy, settings, r, key)
}

// updateAll brings every compartment up to date, and returns the one that takes commands with this key, or nil.
func (g *Group) updateAll(policy *profile.Policy, settings profile.Options, key string) (own *compartment, err error) {
	for _, c := range slices.Clone(g.compartments) {
		if c.key == key {
			c.settings = settings
			if err := g.update(c, policy); err != nil {
				return nil, err
			} else if !c.retired {
				own = c
			}
		} else {
			g.refresh(c)
		}
	}
	return own, nil
}

// keyOf returns all that commands must have in common to share a compartment.
func keyOf(places profile.Places, o profile.Options, r launch.Request) string {
	var worktree string
	if o.ForAgent { // its policy follows it there
		worktree = places.OtherWorktree()
	}
	if o.Settings == "" && len(slices.Concat(o.AllowWrite, o.DenyWrite, o.AllowRead, o.DenyRead, o.AddDirs, o.Unprotect)) == 0 {
		places.Dir = "" // no path is relative to it
	}
	var proxies []string
	for _, name := range []string{"HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"} {
		proxies = append(proxies, o.Env.Get(name))
	}
	o.Env, o.Dir, o.Workspace, o.ForAgent = nil, "", "", false
	type key struct {
		Places           profile.Places
		Worktree         string
		Flags            profile.Options
		Devices, Proxies []string
		AllSources       bool
		Trace, Offline   bool
		Publish          []uint16
	}
	return string(pack.Marshal(key{places, worktree, o, r.Devices, proxies, o.SettingSources == nil, r.Trace, r.Offline, r.Publish}))
}

// reload returns the present policy for the compartment's own flags.
func (g *Group) reload(c *compartment) (*profile.Policy, error) {
	settings := c.settings
	if _, err := os.Stat(settings.Dir); err != nil {
		settings.Dir = settings.Workspace
	}
	return g.policies.load(settings)
}

// update retires or ends a compartment that cannot take the policy.
func (g *Group) update(c *compartment, policy *profile.Policy) error {
	c.latest = policy
	err := c.Update(g.withPorts(policy, c.publish), c.settings.Env)
	switch stale, ok := errors.AsType[*backend.StaleError](err); {
	case !ok:
		return err
	case stale.Tighter:
		g.end(c, stale.Why)
	case !c.retired:
		if c.retired, c.survey = true, c.Survey(true); c.isEmpty() {
			g.end(c, stale.Why)
		} else {
			g.router.Notify(profile.Notice{
				Text: fmt.Sprintf("%s, so commands now run apart from %s: they reach its ports, but cannot see or kill it", stale.Why, launch.Describe(c.survey.Processes)),
				Hint: "the user can end it with `sbx stop`, outside the sandbox",
			})
		}
	}
	return nil
}

func (g *Group) open(policy *profile.Policy, settings profile.Options, r launch.Request, key string) (*compartment, error) {
	g.surveyAll()
	for _, c := range slices.Clone(g.compartments) {
		if c.isEmpty() { // which bounds their number
			g.end(c, "")
		}
	}
	if err := g.checkShared(r.Publish...); err != nil {
		return nil, err
	}
	b := g.newBackend(r.Command.Env)
	defer b.Close()
	s, err := launch.Open(b, g.withPorts(policy, r.Publish), r, &g.router)
	if err != nil {
		return nil, err
	}
	if s.Layout().SharesPorts && !g.sharesLoopback {
		g.sharesLoopback = true
	}
	c := &compartment{Sandbox: s, key: key, settings: settings, latest: policy, publish: r.Publish}
	g.compartments = append(g.compartments, c)
	return c, nil
}

// end kills what runs in a compartment, at once since that may now be forbidden, and tells the next command.
func (g *Group) end(c *compartment, why string) {
	if running := c.Survey(true).Processes; len(running) > 0 && why != "" {
		g.router.Notify(profile.Notice{Text: "ended " + launch.Describe(running) + ": " + why, Hint: "start it again"})
	}
	c.retired = true
	g.compartments = slices.DeleteFunc(g.compartments, func(other *compartment) bool { return other == c })
	c.End(why)
}

func (g *Group) surveyAll() {
	for _, c := range g.compartments {
		if !c.isEmpty() {
			c.survey = c.Survey(false)
		}
	}
}

// sweepEvery is how long what a background process has left for git can stay armed.
const sweepEvery = time.Second

// tend follows what goes on in the background, until the Group is closed.
func (g *Group) tend() {
	for swept, pause := time.Now(), launch.PortPoll; ; {
		select {
		case <-g.closed:
			return
		case <-time.After(pause):
		}
		g.mu.Lock()
		g.expire()
		due, busy := time.Since(swept) >= sweepEvery, slices.ContainsFunc(g.compartments, func(c *compartment) bool { return !c.isEmpty() })
		if busy && (due || g.followsPorts()) {
			for _, c := range g.compartments {
				if due && !c.isEmpty() {
					c.Sweep()
				}
			}
			if g.active = time.Now(); due {
				swept = g.active
			}
			was := slices.DeleteFunc(slices.Clone(g.compartments), (*compartment).isEmpty)
			g.surveyAll()
			for _, c := range was {
				if c.isEmpty() { // its last process may have ended since the sweep
					c.Sweep()
				}
			}
			g.arrange()
		}
		g.mu.Unlock()
	}
}

// arrange follows the latest surveys: it closes the compartments that are of no more use, and leads each port to its server.
func (g *Group) arrange() {
	for _, c := range slices.Clone(g.compartments) {
		if c.isEmpty() && (c.retired || c.Layout().Placeholders) {
			g.end(c, "")
		}
	}
	g.leadPorts()
}

// Idle returns how long nothing has been running.
func (g *Group) Idle() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	if slices.ContainsFunc(g.compartments, func(c *compartment) bool { return !c.isEmpty() }) {
		return 0
	}
	return time.Since(g.active)
}

// Survey returns what is running, its ports, and those of them that are published.
func (g *Group) Survey() (processes []Process, ports, published []uint16) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for i, c := range g.compartments {
		c.survey = c.Survey(true)
		for _, p := range c.survey.Processes {
			processes = append(processes, Process{p, i})
		}
		ports = append(ports, c.survey.Ports...)
	}
	g.arrange()
	slices.Sort(ports)
	return processes, slices.Compact(ports), g.ports.offered
}

// Close sends SIGTERM to all that is running, and kills what has not ended soon after.
func (g *Group) Close() { g.close("the sandbox was closed") }

func (g *Group) close(why string) {
	g.closing.Do(func() {
		g.mu.Lock()
		close(g.closed)
		all := g.compartments
		g.compartments = nil
		g.mu.Unlock()
		var ending sync.WaitGroup
		for _, c := range all {
			ending.Go(func() {
				c.Warn(why)
				for began := time.Now(); c.Survey(false).Busy && time.Since(began) < launch.Grace; {
					time.Sleep(5 * time.Millisecond)
				}
				c.End(why)
			})
		}
		ending.Wait()
	})
}
