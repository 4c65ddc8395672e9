package keep

import (
	"syscall"

	"sbx/internal/backend"
	"sbx/internal/egress"
	"sbx/internal/launch"
	"sbx/internal/report"
	"sbx/profile"
)

// Each connection to a keeper serves one purpose:
//
//	client                        keeper
//	greeting                 ->
//	                         <-   verdict, and for most verbs that is all
//	call, with the streams   ->
//	order{Ready}             ->   once the client can pass on signals
//	                         <-   reply{Screen}; the client sends an order{Screened}, or leaves
//	                         <-   reply{Failed}, and that is all; or reply{Running}
//	order{Signal}            ->
//	                         <-   reply{Text, Event, Question, Stopped, WantsShown}
//	order{Seen, Answer, Shown} ->
//	                         <-   reply{Ended}
//
// The client sends its call without waiting for the verdict. A connection that ends before
// the verdict has started nothing, and is tried again. If it ends later, the command is killed.
//
// A client that takes a shortcut sends one message in place of the first three: see package shortcut.
//
// The greeting and the verdict are JSON, since they pass between versions of sbx. The rest never does.

type greeting struct {
	// Binary identifies the client's program.
	Binary string `json:"binary"`
	// Path is where that is.
	Path string `json:"path,omitempty"`
	Verb verb   `json:"verb"`
	Port uint16 `json:"port,omitempty"`
}

type verb string

const (
	verbRun      verb = "run"
	verbStatus   verb = "status"
	verbPublish  verb = "publish"
	verbRefresh  verb = "refresh"
	verbStop     verb = "stop"
	verbStopIdle verb = "stop-idle"
)

type verdict struct {
	Status *Status `json:"status,omitempty"`
	// Replaced says that the keeper was of another binary, and has ended.
	Replaced bool   `json:"replaced,omitempty"`
	Error    string `json:"error,omitempty"`
	// Refreshed says that the keeper knew that verb, and Ended lists what it had to end for it.
	Refreshed bool              `json:"refreshed,omitempty"`
	Ended     []backend.Running `json:"ended,omitempty"`
}

// A Status describes a kept sandbox.
type Status struct {
	Name      string `json:"name"`
	Workspace string `json:"workspace"`
	// PID is the keeper's, and Owner that of the process with which it ends, or 0.
	PID       int       `json:"pid"`
	Owner     int       `json:"owner,omitempty"`
	Processes []Process `json:"processes"`
	// Ports are listened on inside, and Published those of them that the host can reach.
	Ports     []uint16 `json:"ports"`
	Published []uint16 `json:"published"`
	// SharesLoopback is set if its ports are the host's own, as on macOS.
	SharesLoopback bool `json:"sharesLoopback,omitempty"`
}

// A Process runs in one of a kept sandbox's compartments, which are counted from 0.
type Process struct {
	backend.Running
	Compartment int `json:"compartment"`
}

func (s *Status) running() (all []backend.Running) {
	for _, p := range s.Processes {
		all = append(all, p.Running)
	}
	return all
}

type call struct {
	Settings profile.Options
	// AllSources says that Settings.SettingSources is nil, and not empty.
	AllSources bool
	Request    launch.Request
	// These say which of them the client has.
	Messages, Observe, Ask, AskWrite, Screen bool
	// ShortcutKey, if set, is that of the client's invocation, and Tail counts the arguments in its tail.
	ShortcutKey string
	Tail        int
}

// A reply has one field set.
type reply struct {
	Screen bool
	Failed *backend.Failure
	// Running comes with the two descriptors of the command's terminal, if it has one.
	Running *backend.Withheld
	// Text is answered with Seen.
	Text  string
	Event *report.Event
	// Question is answered with Answer, unless it is Withdrawn.
	Question  *question
	Withdrawn bool
	// WantsShown is answered with Shown, the last of what the command has written to its terminal.
	WantsShown bool
	Stopped    syscall.Signal
	Ended      *launch.Outcome
}

// A question is an [egress.Question] that can be packed.
type question struct {
	Number          int
	Target, Request string
	Why             profile.Decision
	Longest         egress.Answer
	// Write, if set, is the question instead.
	Write *launch.WriteQuestion
}

// An order has one field set.
type order struct {
	Ready, Screened, Seen bool
	Signal                *backend.Signal
	Answer                *answer
	Shown                 *string
}

type answer struct {
	Number int
	Answer egress.Answer
}
