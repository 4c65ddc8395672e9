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
	router     launch.Router
	closed     chan struct{}
	closing    sync.Once

	mu           sync.Mutex
	compartments []*compartment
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
	survey   backend.Survey
}

func (c *compartment) isEmpty() bool { return c.commands == 0 && !c.survey.Busy }

// NewGroup returns a Group in which nothing has been built yet.
func NewGroup(newBackend func(profile.Environ) backend.Backend) *Group {
	g := &Group{newBackend: newBackend, closed: make(chan struct{}), active: time.Now()}
	go g.tend()
	return g
}

// Prepare builds the sandbox for commands with these settings and no flags.
func (g *Group) Prepare(settings profile.Options) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	policy, err := profile.Load(settings)
	if err == nil {
		_, err = g.place(policy, settings, launch.Request{Command: backend.Command{Env: settings.Env}})
	}
	return err
}

// StartFunc returns what starts a command under the settings, as they are then.
func (g *Group) StartFunc(settings profile.Options) launch.StartFunc {
	return func(r launch.Request, streams [3]*os.File, a launch.Audience) (launch.Job, error) {
		return g.start(settings, nil, r, streams, a)
	}
}

// errScreen is from start, if screens says that the policy calls for it.
var errScreen = errors.New("the command must be screened first")

var errClosed = errors.New("the sandbox has been closed")

func (g *Group) start(settings profile.Options, screens func(*profile.Policy) bool, r launch.Request, streams [3]*os.File, a launch.Audience) (launch.Job, error) {
	// The policy is loaded under the lock, or an older one could overtake a newer.
	g.mu.Lock()
	var c *compartment
	policy, err := profile.Load(settings)
	if err == nil && screens != nil && screens(policy) {
		err = errScreen
	} else if err == nil {
		c, err = g.place(policy, settings, r)
	}
	if err != nil {
		g.mu.Unlock()
		if !errors.Is(err, errScreen) {
			g.router.Flush(a)
		}
		return nil, err
	}
	c.commands++
	flagged := g.ports.addFlags(r.Publish)
	g.mu.Unlock()
	ended := func(left backend.Survey) []profile.Notice {
		g.mu.Lock()
		defer g.mu.Unlock()
		c.commands, c.survey, g.active = c.commands-1, left, time.Now()
		flagged.ended = g.active
		g.arrange()
		return g.announcePorts()
	}
	job, err := c.Start(policy, r, streams, a, ended)
	if err != nil {
		ended(c.Survey(false))
	}
	return job, err
}

// place brings every compartment up to date, and returns the one for a command with this policy.
func (g *Group) place(policy *profile.Policy, settings profile.Options, r launch.Request) (own *compartment, err error) {
	select {
	case <-g.closed:
		return nil, errClosed
	default:
	}
	key := keyOf(policy.Places, settings, r)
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
	if own == nil {
		if own, err = g.open(policy, settings, r, key); err != nil {
			return nil, err
		}
	}
	if len(g.compartments) > 1 {
		g.surveyAll()
		g.arrange()
	}
	return own, nil
}

// keyOf returns all that commands must have in common to share a compartment.
func keyOf(places profile.Places, o profile.Options, r launch.Request) string {
	if o.Settings == "" && len(slices.Concat(o.AllowWrite, o.DenyWrite, o.AllowRead, o.DenyRead, o.AddDirs, o.Unprotect)) == 0 {
		places.Dir = "" // no path is relative to it
	}
	var proxies []string
	for _, name := range []string{"HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"} {
		proxies = append(proxies, o.Env.Get(name))
	}
	o.Env, o.Dir, o.Workspace = nil, "", ""
	type key struct {
		Places           profile.Places
		Flags            profile.Options
		Devices, Proxies []string
		AllSources       bool
		Trace, Offline   bool
	}
	return string(pack.Marshal(key{places, o, r.Devices, proxies, o.SettingSources == nil, r.Trace, r.Offline}))
}

// reload returns the present policy for the compartment's own flags.
func (c *compartment) reload() (*profile.Policy, error) {
	settings := c.settings
	if _, err := os.Stat(settings.Dir); err != nil {
		settings.Dir = settings.Workspace
	}
	return profile.Load(settings)
}

// update retires or ends a compartment that cannot take the policy.
func (g *Group) update(c *compartment, policy *profile.Policy) error {
	c.latest = policy
	err := c.Update(policy, c.settings.Env)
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
				Text: fmt.Sprintf("%s, so commands now run apart from %s; its ports still answer", stale.Why, launch.Describe(c.survey.Processes)),
				Hint: "`sbx stop` ends them all",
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
	b := g.newBackend(r.Command.Env)
	defer b.Close()
	s, err := launch.Open(b, policy, r, &g.router)
	if err != nil {
		return nil, err
	}
	c := &compartment{Sandbox: s, key: key, settings: settings, latest: policy}
	c.survey.Busy = true // until its first command has been counted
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

// Survey returns what is running, and the ports that are published.
func (g *Group) Survey() (all backend.Survey, published []uint16) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, c := range g.compartments {
		c.survey = c.Survey(true)
		all.Busy = all.Busy || !c.isEmpty()
		all.Processes, all.Ports = append(all.Processes, c.survey.Processes...), append(all.Ports, c.survey.Ports...)
	}
	g.arrange()
	slices.Sort(all.Ports)
	all.Ports = slices.Compact(all.Ports)
	return all, g.ports.offered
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
