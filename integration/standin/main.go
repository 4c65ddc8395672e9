//go:build linux

// Standin plays sandbox-exec and log(1), so that sbx's macOS launch can be
// tested on Linux. It checks what it is given, and confines nothing but signals.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"sbx/internal/sbpl"
)

func main() {
	play, args := sandboxExec, os.Args[1:]
	if len(args) > 0 && args[0] == "stream" {
		play = logStream
	}
	fmt.Fprintln(os.Stderr, "sandbox-exec:", play(args))
	os.Exit(65)
}

// logFile is where one role leaves the other the entries that carry a tag.
func logFile(tag string) string { return filepath.Join(filepath.Dir(os.Args[0]), tag) }

// sandboxExec takes its cues from the names of the profile's paths, since it has no environment.
func sandboxExec(args []string) error {
	if len(args) != 4 || args[0] != "-p" || len(os.Environ()) > 0 {
		return fmt.Errorf("want -p PROFILE PROGRAM ARG and no environment, got %d arguments and %q", len(args), os.Environ())
	}
	text, command := args[1], args[2:]
	profile, err := sbpl.Parse(text)
	if err != nil {
		return err
	}
	needs := []sbpl.Request{
		{Operation: "process-exec"}, {Operation: "process-fork"}, {Operation: "file-read-data", Path: onMac(command[0])},
		// sbx opens a command's terminal inside.
		{Operation: "pseudo-tty"}, {Operation: "file-write-data", Path: "/dev/ptmx"}, {Operation: "file-ioctl", Path: "/dev/ptmx"},
		{Operation: "file-write-data", Path: "/dev/ttys001", Extension: "com.apple.sandbox.pty"}, {Operation: "file-ioctl", Path: "/dev/ttys001"},
	}
	for _, need := range needs {
		if v, err := profile.Check(need); err != nil || !v.Allowed {
			return errors.Join(fmt.Errorf("the profile refuses %+v", need), err)
		}
	}
	if v, err := profile.Check(sbpl.Request{Operation: "file-clone", Path: "/Users", Type: "DIRECTORY"}); err != nil || v.Allowed {
		return errors.Join(errors.New("the profile lets a directory be cloned"), err)
	}
	if v, err := profile.Check(sbpl.Request{Operation: "sysctl-read", Name: "kern.clockrate"}); err != nil || v.Allowed {
		return errors.Join(errors.New("the profile allows the sysctl by whose refusal sbx knows that it is inside"), err)
	}
	switch {
	case strings.Contains(text, "cue-nested"):
		return errors.New("sandbox_apply: Operation not permitted")
	case strings.Contains(text, "cue-unbound"):
		return errors.New("unbound variable: x")
	case strings.Contains(text, "cue-large"):
		return errors.New("data object length 70173 exceeds maximum (65535)")
	case strings.Contains(text, "cue-logged"):
		// With "cue-logged.later" the entry waits until a command takes that suffix from its file, as one that causes it.
		cue := regexp.MustCompile(`subpath "/private([^"]*cue-logged(\.later)?)"`).FindStringSubmatch(text)
		err = logDenial(text, "file-read-data "+cue[1], cue[2])
	case strings.Contains(text, "cue-tls"):
		const service = "com.apple.trustd.agent"
		if v, _ := profile.Check(sbpl.Request{Operation: "mach-lookup", Name: service}); !v.Allowed {
			err = logDenial(text, "mach-lookup "+service, "")
		}
	}
	// For the tests, which can tell this process's number from inside.
	unsaved := os.WriteFile(logFile(fmt.Sprint("profile-", os.Getpid())), []byte(text), 0o644)
	if err := errors.Join(err, unsaved, scopeSignals()); err != nil {
		return err
	}
	return syscall.Exec(command[0], command, nil)
}

// scopeSignals plays "(target same-sandbox)" for the program that this thread runs next, if Landlock is new enough.
func scopeSignals() error {
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil { // which also plays the refusal of that sysctl
		return err
	}
	attr := unix.LandlockRulesetAttr{Scoped: unix.LANDLOCK_SCOPE_SIGNAL}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return nil
	} else if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func logDenial(profile, what, suffix string) error {
	tag := regexp.MustCompile(`with message "([^"]*)"`).FindStringSubmatch(profile)[1]
	entry, err := json.Marshal(map[string]string{"eventMessage": "Sandbox: cat(1) deny(1) " + what + "\n" + tag})
	return errors.Join(err, os.WriteFile(logFile(tag+suffix), append(entry, '\n'), 0o644))
}

func onMac(path string) string {
	return regexp.MustCompile(`^/tmp/`).ReplaceAllString(path, "/private$0")
}

func logStream(args []string) error {
	tag, ok := strings.CutPrefix(args[len(args)-1], "eventMessage ENDSWITH ")
	if !ok || !slices.Equal(args[:len(args)-1], []string{"stream", "--style", "ndjson", "--predicate"}) {
		return fmt.Errorf("unexpected arguments %q", args)
	}
	fmt.Println("Filtering the log data using", tag)
	// Like the real one, it runs until it is killed.
	for path := logFile(strings.Trim(tag, `"`)); ; time.Sleep(10 * time.Millisecond) {
		if entries, _ := os.ReadFile(path); len(entries) > 0 && os.Remove(path) == nil {
			os.Stdout.Write(entries)
		}
	}
}
