package keep

import (
	"sync"
	"time"

	"sbx/internal/tracked"
	"sbx/profile"
)

// A lookahead loads the next command's policy while that command's client is still starting, which takes as long.
// The kernel tells it whenever sbx's program is started, and it guesses that the command will be like the last.
//
// It is no cache. A load serves one command, and only if it began after every start so far, the client's
// among them. So each command still runs under the settings and files as they were once it had been started.
type lookahead struct {
	group  *Group
	starts *starts

	// mu is held to look at starts, until what follows from that is done.
	mu   sync.Mutex
	last wish
	// guesses is how many more may be made before a command comes. Most starts of sbx are not for this keeper.
	guesses int
	// seen counts the starts since the last command, and paired says, for the last two, whether more than one came before it.
	seen   int
	paired [2]bool
	// policy, if not nil, is in force in the compartment. It was loaded at that time.
	policy      *profile.Policy
	compartment *compartment
	loaded      time.Time
}

const (
	// maxGuesses allows for an agent's hook and its shell, with one to spare.
	maxGuesses = 3
	// maxLoad is the longest load that is worth risking for nothing.
	maxLoad = 10 * time.Millisecond
	// maxAge is far more than a start takes. A client that is later was held up by something, which may have changed the files.
	maxAge = 100 * time.Millisecond
)

func startLookahead(g *Group) *lookahead {
	l := &lookahead{group: g, starts: watchStarts()}
	if l.starts != nil {
		go l.starts.each(l.guess)
	}
	return l
}

func (l *lookahead) guess() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.starts.take() {
		return
	}
	l.policy = nil
	// An agent starts sbx as its hook before each command.
	if l.seen++; l.guesses > 0 && (l.seen > 1 || l.paired != [2]bool{true, true}) {
		l.guesses--
		l.loaded = time.Now()
		l.compartment, l.policy = l.group.getReady(l.last)
	}
}

// take is [Group.reserve], with the policy that has been loaded if that will do.
func (l *lookahead) take(w wish, freshClient bool) (place reservation, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fits := l.starts != nil && !l.starts.take() && freshClient && l.policy != nil && time.Since(l.loaded) < maxAge && w.isLike(l.last)
	if fits {
		place, fits = l.group.reserveReady(l.compartment, l.policy)
	}
	l.last, l.policy, l.guesses = w, nil, maxGuesses
	l.seen, l.paired = 0, [2]bool{l.paired[1], l.seen > 1}
	if fits {
		return place, nil
	}
	began := time.Now()
	if place, err = l.group.reserve(w); err != nil || place.serial != 1 && time.Since(began) > maxLoad { // the first has built the sandbox too
		l.guesses = 0
	}
	return place, err
}

func (w wish) isLike(other wish) bool {
	a, b := w.settings, other.settings
	// keyOf has the rest of the settings, and the Places follow from these.
	return a.Dir == b.Dir && a.Workspace == b.Workspace && a.Env.Agrees(b.Env) && w.request.Command.Env.Agrees(other.request.Command.Env) &&
		keyOf(profile.Places{}, a, w.request) == keyOf(profile.Places{}, b, other.request)
}

// getReady does all for a command that needs no new sandbox, but to count it. It returns no policy unless the one in force
// still holds. A change waits for a real command, as a running one may be in the middle of making it.
func (g *Group) getReady(w wish) (*compartment, *profile.Policy) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.compartments) != 1 {
		return nil, nil
	}
	c := g.compartments[0]
	policy := c.latest
	// A guess comes at any moment, so it must not get in the way of the user's git.
	if c.retired || c.key != keyOf(policy.Places, w.settings, w.request) || tracked.MayLock(policy) {
		return nil, nil
	}
	// Putting the same policy in force again does no harm, so that need not wait for the load.
	holds := make(chan bool, 1)
	go func() {
		now, err := profile.Load(w.settings)
		holds <- err == nil && now.Equal(policy)
	}()
	c.settings = w.settings
	err := g.update(c, policy)
	if err == nil && !c.retired {
		c.Prepare(policy, w.request.Command.Env)
	}
	if !<-holds || err != nil || c.retired {
		return nil, nil
	}
	return c, policy
}

// reserveReady counts a command into a compartment, if the policy is still the one in force there.
func (g *Group) reserveReady(c *compartment, policy *profile.Policy) (reservation, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if c.retired || c.latest != policy || len(g.compartments) == 0 {
		return reservation{}, false
	}
	return g.count(c, policy), true
}
