package integration

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
)

func TestCheckpointBeforeARun(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("f", "mine")
	w.run("true").ok()
	w.sbx("checkpoint", "list").ok().says("has no checkpoints")
	if r := w.run("rm f", "--checkpoint").ok(); r.stdout+r.stderr != "" {
		t.Errorf("sbx printed %q", r.stdout+r.stderr)
	}
	w.sbx("rewind", "--yes").ok().out("rm f")
	w.mustHold("f", "mine")

	// A repository cannot turn the setting off.
	w.write("~/.config/sbx/settings.json", `{"sandbox": {"checkpoints": {"beforeRun": true}}}`)
	w.write(".sbx.json", `{"sandbox": {"checkpoints": {"beforeRun": false}}}`)
	w.write("f", "newer")
	w.run("rm f").ok().says("ignored")
	w.sbx("rewind", "--yes").ok()
	w.mustHold("f", "newer")

	w.write("large", strings.Repeat("x", 2<<20))
	w.run("rm f", checkpointSetting(`"maxSizeMB": 1`)).exit(125).says("cannot record a checkpoint")
	w.write(storeDir+"/format", "later")
	w.run("rm f").exit(125).says("cannot open the checkpoints")
	w.mustHold("f", "newer")
}

func TestCheckpointAtEachPrompt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("f", "mine")
	w.sbx("hook", "install", "claude", "--scope", "user").ok()
	var installed struct {
		Hooks map[string][]struct{ Hooks []struct{ Command string } }
	}
	must(t, json.Unmarshal([]byte(w.read("~/.claude/settings.json")), &installed))
	event, err := json.Marshal(map[string]string{"hook_event_name": "UserPromptSubmit", "session_id": "s", "cwd": w.project, "prompt": "tidy up\nthe tree"})
	must(t, err)
	submit := func() result {
		hook := w.command("sh", "-c", installed.Hooks["UserPromptSubmit"][0].Hooks[0].Command)
		hook.Stdin = strings.NewReader(string(event))
		return w.exec(hook).ok()
	}
	submit().out("Writable: " + w.project).out("Open hosts: none").lacks("systemMessage") // only the model is told, and only once
	r := submit()
	r.want(r.stdout == "", "nothing for the agent to read")

	w.run("rm f").ok()
	w.sbx("rewind", "--yes").ok().out("tidy up the tree")
	w.mustHold("f", "mine")
}

func TestCheckpointAfterObjectsWereDeleted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("printf mine > f; sleep 0.05; sbx checkpoint; sleep 0.05").ok()
	must(t, os.Remove(w.objectOf("mine")))
	w.run("rm f", "--checkpoint").ok()
	w.sbx("rewind", "--yes").ok()
	w.mustHold("f", "mine")
}

func TestRewindOfAWorkspaceWithNoPermissions(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("d/f", "mine")
	before := w.picture()
	w.run("rm d/f; chmod 0 d .git/objects", "--checkpoint").ok()
	w.sh("chmod 0 .git; chmod 100 .").ok() // which the gate refuses
	w.sbx("rewind", "--yes").ok()
	w.picture().mustBe(t, before)
}
