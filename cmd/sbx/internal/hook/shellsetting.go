package hook

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tailscale/hujson"
	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/jsonfile"
	"sbx/internal/shell"
	"sbx/internal/text"
	"sbx/profile"
)

// An agent with a setting for its shell is given a script that calls sbx. Then no other
// plugin can take the sandbox away, and it holds even if sbx's own is not loaded.

// shellName is the script's. Agents tell the model what their shell is called.
const shellName = "sbx-bash"

func shellScript(program string) string {
	return "#!/bin/sh\n" + header("#", []string{program}) +
		"exec " + text.Quote(program) + ` run --as-shell ${SBX_WORKSPACE:+--workspace "$SBX_WORKSPACE"} -- "$@"` + "\n"
}

// shellSetting returns the script, beside the plugin, and the key that names it in a JSON file.
func shellSetting(in Installation, plugin, file, key string) []part {
	script := filepath.Join(filepath.Dir(plugin), shellName)
	isOurs := func(v *hujson.Value) bool { return strings.HasPrefix(filepath.Base(jsonfile.Literal(v)), "sbx-") }
	add := func(doc *jsonfile.Document) error {
		if old := doc.Find(key); jsonfile.Literal(old) != "" && jsonfile.Literal(old) != "null" && !isOurs(old) {
			return &profile.Error{
				Err:  fmt.Errorf("%q in %s is already %q, and there can be only one", key, file, jsonfile.Literal(old)),
				Hint: "remove it first: sbx needs it to put commands in the sandbox",
			}
		}
		doc.Default(key, hujson.String(script))
		doc.Find(key).Value = hujson.String(script)
		return nil
	}
	remove := func(doc *jsonfile.Document) error {
		old := doc.Find(key)
		jsonfile.DeleteFunc(doc.Find(), func(v *hujson.Value) bool { return v == old && filepath.Base(jsonfile.Literal(v)) == shellName })
		return nil
	}
	return []part{ownFile{script, shellScript(in.Program)}, entries{path: file, add: add, remove: remove}}
}

// hasSbxShell reports whether the agent's commands go to the sandbox as they are.
func (h *Hook) hasSbxShell(e *Event, policy *profile.Policy) bool {
	return h.Agent.shell != nil && isSbxShell(h.Agent.shell(e, h.Env), h.Self, policy)
}

// isSbxShell reports whether path is the script or a link named sbx-shell, leads to self, and is out of a command's reach.
func isSbxShell(path, self string, policy *profile.Policy) bool {
	switch {
	case !filepath.IsAbs(path):
		return false
	case filepath.Base(path) == "sbx-shell":
		return fspath.RealPath(path) == self && !policy.Plantable(path)
	case filepath.Base(path) != shellName || replaceable(policy, path) || unix.Access(path, unix.X_OK) != nil:
		return false
	}
	script, _ := os.ReadFile(path) // then it has no call
	call := shell.Parse(scriptCall(string(script))).Written()
	return len(call) == 1 && fspath.RealPath(call[0].Words[0].Value) == self && string(script) == shellScript(call[0].Words[0].Value)
}

func (a *Agent) otherShell(got string) error {
	return &profile.Error{
		Err:  fmt.Errorf("the command would not be sandboxed: %s's shell is %s, and not this sbx", a.title, cmp.Or(got, "its default")),
		Hint: fmt.Sprintf("remove the shell from any settings that override sbx's, run `sbx hook install %s` again, and restart %s", a, a.title),
	}
}

// shellIn returns the value of key in the last of the JSON files that has it.
func shellIn(key string, files ...string) (path string) {
	for _, file := range files {
		if doc, err := jsonfile.Read(file); err == nil && doc.Find(key) != nil {
			path = jsonfile.Literal(doc.Find(key))
		}
	}
	return path
}
