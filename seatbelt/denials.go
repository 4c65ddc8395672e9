package seatbelt

import (
	"bufio"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"sbx/internal/report"
	"sbx/internal/rules"
	"sbx/profile"
)

// A Denial is one refusal, as the system log has it. The command chooses Target.
type Denial struct {
	// Operation is Seatbelt's, such as "file-read-data".
	Operation, Target string
}

// Event returns the refusal with the rule of the policy that explains it, if one does.
func (d Denial) Event(policy *profile.Policy) report.Event {
	e := report.Event{Time: time.Now(), Op: report.Op(d.Operation), Target: d.Target}
	why, hint := "not in the Seatbelt profile", "`sbx profile` prints it"
	switch op := d.Operation; {
	case strings.HasPrefix(op, "file-read"):
		e.Op, e.Decision = report.Read, policy.CheckRead(d.Target)
	case strings.HasPrefix(op, "file-write"):
		e.Op, e.Decision = report.Write, policy.CheckWrite(d.Target)
	case op == "file-clone":
		why, hint = "a directory cannot be cloned", "copy it file by file"
	case op == "network-outbound" && strings.HasPrefix(d.Target, "/"):
		e.Op, why, hint = report.Connect, "not in allowUnixSockets", ""
	case op == "network-outbound":
		e.Op, why, hint = report.Connect, "not through the proxy", "the program must use $HTTPS_PROXY; allowLocalPorts opens a port of this machine"
	case strings.HasPrefix(op, "network-"):
		why, hint = "listening is closed", "open a port with --publish or, for a kept sandbox, `sbx publish PORT`; allowLocalBinding opens all"
	case op == "mach-lookup" && strings.HasPrefix(d.Target, "com.apple.trustd"):
		why, hint = "the service that checks certificates can also fetch URLs past the proxy",
			"for pip, pass --use-deprecated=legacy-certs; for gh and other Go programs, set enableWeakerNetworkIsolation"
	case op == "mach-lookup":
		why, hint = "not in allowMachLookup", ""
	case op == "appleevent-send" || op == "lsopen":
		why, hint = "allowAppleEvents is not set", ""
	}
	if e.Verdict != profile.Deny {
		e.Decision = profile.Decision{Verdict: profile.Deny, Rule: rules.Builtin(why, ""), Hint: hint}
	}
	return e
}

// logDelay is how long the log gets to explain a command that failed. One that succeeded does not wait.
const logDelay = 300 * time.Millisecond

func logArgs(tag string) []string {
	return []string{logTool, "stream", "--style", "ndjson", "--predicate", `eventMessage ENDSWITH "` + tag + `"`}
}

// A denialLog reads the output of log(1).
type denialLog struct {
	stream *os.File
	tag    string
	trace  bool
	// done is closed when the stream has ended.
	done chan struct{}

	mu sync.Mutex
	// services are held back: most programs ask for some that they do not need.
	services []Denial
}

const maxServices = 100

// awaitStart waits, if tracing, for log's heading, which it prints once it is listening.
func (l *denialLog) awaitStart() error {
	if !l.trace {
		return nil
	}
	const patience = 2 * time.Second                       // in case it keeps the heading in a buffer
	_ = l.stream.SetReadDeadline(time.Now().Add(patience)) // a socket takes deadlines
	_, err := l.stream.Read(make([]byte, 1))
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		return &profile.Error{Err: errors.New("cannot trace file access here: the system log cannot be read"), Hint: "run `log stream` to see why"}
	}
	return l.stream.SetReadDeadline(time.Time{})
}

// follow calls denied for each refusal of a file or a connection, until the stream ends or is closed.
func (l *denialLog) follow(denied func(Denial)) {
	defer close(l.done)
	for lines := bufio.NewScanner(l.stream); lines.Scan(); {
		switch d, ok := parseDenial(lines.Bytes(), l.tag); {
		case !ok || isNoise(d):
		case strings.HasPrefix(d.Operation, "file-") || strings.HasPrefix(d.Operation, "network-"):
			denied(d)
		default:
			l.mu.Lock()
			if len(l.services) < maxServices && !slices.Contains(l.services, d) {
				l.services = append(l.services, d)
			}
			l.mu.Unlock()
		}
	}
}

// settle is for the end of a command. If that failed, it returns the services that were refused since the last.
func (l *denialLog) settle(failed bool) (services []Denial) {
	if failed || l.trace {
		select {
		case <-l.done:
		case <-time.After(logDelay):
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if services, l.services = l.services, nil; !failed {
		return nil
	}
	return services
}

// parseDenial reads an entry whose message is like "Sandbox: cat(42) deny(1) file-read-data /x\nTAG".
func parseDenial(line []byte, tag string) (d Denial, ok bool) {
	var entry struct {
		Message string `json:"eventMessage"`
	}
	if json.Unmarshal(line, &entry) != nil {
		return d, false // log's own heading
	}
	message, tagged := strings.CutSuffix(entry.Message, tag)
	_, message, _ = strings.Cut(message, ") deny(")
	_, message, ok = strings.Cut(message, ") ")
	d.Operation, d.Target, _ = strings.Cut(strings.TrimSuffix(message, "\n"), " ")
	return d, ok && tagged
}

// isNoise picks out what the system's libraries try in every process, and do without.
func isNoise(d Denial) bool {
	switch d.Operation {
	case "mach-lookup":
		return slices.ContainsFunc([]string{"diagnosticd", "analyticsd", "cfprefsd", "SystemConfiguration", "distributed_notifications"},
			func(name string) bool { return strings.Contains(d.Target, name) })
	case "network-outbound":
		return d.Target == resolverSocket || d.Target == "/private/var/run/syslog"
	case "appleevent-send", "lsopen", "file-clone":
		return false
	}
	return !strings.HasPrefix(d.Operation, "file-read") && !strings.HasPrefix(d.Operation, "file-write") && !strings.HasPrefix(d.Operation, "network-")
}
