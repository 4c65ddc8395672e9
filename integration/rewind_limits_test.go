package integration

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestCheckpointLimits(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	must(t, os.RemoveAll(w.path(".git")))
	small := checkpointSetting(`"maxSizeMB": 1`)
	for n := range 5 {
		w.write("f", strings.Repeat(strconv.Itoa(n), 300<<10))
		if r := w.sbx("checkpoint", small, "-m", fmt.Sprint("version", n)).ok(); n >= 3 {
			r.says("removed to stay within 1.0 MiB")
		}
	}
	w.sbx("checkpoint", "list").ok().lacks("version1").out("version2")
	w.sh("test $(du -sk " + w.storeFile("objects") + " | cut -f1) -lt 1024").ok()
	w.write("large", strings.Repeat("x", 1<<20))
	w.sbx("checkpoint", small).exit(125).says("the limit is 1.0 MiB")
	w.sbx("rewind", small, "--yes").ok() // a command cannot prevent it by filling the workspace

	age := func(name string) {
		data, err := os.ReadFile(w.storeFile(name))
		must(t, err)
		past := time.Now().AddDate(0, 0, -31).Format(time.RFC3339)
		must(t, os.WriteFile(w.storeFile(name), regexp.MustCompile(`\d{4}-[\d-]+T[^"]+`).ReplaceAll(data, []byte(past)), 0))
	}
	age("records/3")
	w.sbx("checkpoint", "prune", checkpointSetting(`"maxAgeDays": 40`)).ok().out("Removed 0")
	age("usage")
	w.sbx("checkpoint").ok()
	w.sbx("checkpoint", "list").ok().lacks("version2").out("version3")

	// A workspace that is no longer used is pruned from another.
	other := filepath.Dir(w.write("~/other/f", ""))
	w.sbx("checkpoint", "prune", "--workspace", other).ok()
	w.sbx("checkpoint", "list").ok().out("version3")
	must(t, os.RemoveAll(w.path(storeDir+"/"+fmt.Sprintf("%.8x", sha256.Sum256([]byte(other))))))
	age("usage")
	w.sbx("checkpoint", "--workspace", other).ok()
	w.sbx("checkpoint", "list").ok().says("has no checkpoints")
	w.sh("test -z \"$(find " + w.path(storeDir) + " -size +100k)\"").ok()
}
