package hook

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/profile"
)

// A command that the person types after "!" meets no hook, and reaches the shell looking like
// a model's. What tells them apart is Claude Code's history of the prompt, written just before.

// A typed is an entry of that history.
type typed struct {
	Text    string `json:"display"`
	Time    int64  `json:"timestamp"`
	Session string `json:"sessionId"`
}

const historyName = "history.jsonl"

// lastTyped returns the "!" command that is the last thing typed in a session, and when that was, or 0.
func lastTyped(places profile.Places, session string) (command string, at int64) {
	const tailSize = 16 << 10
	f, err := os.Open(filepath.Join(places.ClaudeConfig, historyName))
	if err != nil {
		return "", 0
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return "", 0
	}
	tail := make([]byte, min(info.Size(), tailSize))
	n, _ := f.ReadAt(tail, info.Size()-int64(len(tail))) // what is missed runs in the sandbox
	for _, line := range slices.Backward(bytes.Split(tail[:n], []byte("\n"))) {
		var t typed
		if !bytes.Contains(line, []byte(session)) || json.Unmarshal(line, &t) != nil || t.Session != session {
			continue
		}
		if command, ok := strings.CutPrefix(t.Text, "!"); ok {
			return strings.TrimSpace(command), t.Time
		}
		break
	}
	return "", 0
}
