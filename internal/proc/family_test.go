package proc

import (
	"bufio"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

func TestAFamilyKeepsItsOrphansAndNoStranger(t *testing.T) {
	start := func() (*exec.Cmd, *Family, *bufio.Reader) {
		cmd := exec.Command("sh", "-c", "sleep 300 & echo started")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		out, theirs, err := os.Pipe()
		if cmd.Stdout = theirs; err != nil || cmd.Start() != nil {
			t.Fatal("cannot start sh")
		}
		theirs.Close()
		f := NewFamily(cmd.Process.Pid)
		t.Cleanup(func() { f.Kill(); out.Close() })
		return cmd, f, bufio.NewReader(out)
	}
	own, family, out := start()
	other, strangers, _ := start()
	if _, err := out.ReadString('\n'); err != nil || own.Wait() != nil || other.Wait() != nil {
		t.Fatal("sh has failed")
	}
	if members := family.Look(); len(members) != 1 {
		t.Errorf("want the orphan alone, got %v", members)
	}
	if family.Kill(); len(family.Look()) != 0 || len(strangers.Look()) != 1 {
		t.Errorf("left: %v, and of the others %v", family.Look(), strangers.Look())
	}
	// As if an empty session's number had been given to this process's session.
	session := All()[os.Getpid()].Session
	if leader, lives := All()[session]; lives {
		reused := &Family{sessions: map[int]uint64{session: leader.started + 1}}
		if members := reused.Look(); len(members) > 0 {
			t.Errorf("a stranger's session was taken for its own: %v", members)
		}
	}
}
