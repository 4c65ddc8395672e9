package hook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"regexp"
	"slices"
	"syscall"

	"sbx/internal/fspath"
	"sbx/profile"
)

// crushPrompts reads a conversation's prompts from Crush's SQLite database, where each is stored before the model sees it.
//
// That needs no SQL. A row's columns lie side by side, and its first few hundred bytes are never split. So a prompt is
// its own ID, the conversation's, "user" and a list in JSON, in the database or in its log of recent changes.
func crushPrompts(e *Event, env profile.Environ, places profile.Places) (prompts []storedPrompt) {
	type project struct {
		Path string
		Dir  string `json:"data_dir"`
	}
	var known struct{ Projects []project }
	_ = readJSON(crushData(places, env)+"/projects.json", &known) // then it is in the usual place
	dir := e.Dir + "/.crush"
	if i := slices.IndexFunc(known.Projects, func(p project) bool { return p.Path == e.Dir }); i >= 0 {
		dir = fspath.Absolute(e.Dir, known.Projects[i].Dir)
	}
	// The log is read first, as what leaves it meanwhile is then in the database.
	for _, name := range []string{"/crush.db-wal", "/crush.db"} {
		prompts = append(promptsIn(dir+name, e.Session), prompts...)
	}
	return prompts
}

func crushData(places profile.Places, env profile.Environ) string {
	return cmp.Or(env.Get("CRUSH_GLOBAL_DATA"), cmp.Or(env.Get("XDG_DATA_HOME"), places.Home+"/.local/share")+"/crush")
}

func promptsIn(path, session string) (prompts []storedPrompt) {
	const (
		idEnd   = 8   // the end of a random ID tells it from the others
		unsplit = 300 // of what follows the mark
	)
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a command could have left a FIFO
	if err != nil {
		return nil
	}
	defer f.Close()
	mark, start := []byte(session+"user[{"), regexp.MustCompile(`^"type":"text","data":\{"text":("(?:[^"\\\x00-\x1f]|\\[^u]|\\u[0-9a-f]{4})*)`)
	info, err := f.Stat()
	// Each piece overlaps the next by a whole prompt.
	const step = 1 << 20
	piece := make([]byte, step+idEnd+len(mark)+unsplit)
	for at := int64(0); err == nil && at < info.Size(); at += step {
		var n int
		if n, err = f.ReadAt(piece, at); errors.Is(err, io.EOF) {
			err = nil
		}
		for data := piece[:n]; ; {
			before, after, found := bytes.Cut(data, mark)
			if data = after; !found {
				break
			} else if len(before) < idEnd {
				continue
			}
			p := storedPrompt{id: digest(string(before[len(before)-idEnd:]))}
			if quoted := start.FindSubmatch(after[:min(len(after), unsplit)]); quoted != nil {
				_ = json.Unmarshal(slices.Concat(quoted[1], []byte(`"`)), &p.text) // then it has no label
			}
			prompts = append(prompts, p)
		}
	}
	return prompts
}
