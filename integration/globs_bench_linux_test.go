package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"
)

func init() {
	// "gated-calls" prints the time that a mix of changes takes, without that of the start.
	helpers["gated-calls"] = func([]string) error {
		const dir = "src/components/widgets/"
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		began := time.Now()
		for i := range 500 {
			name := fmt.Sprintf("%sbutton-%d", dir, i)
			if err := errors.Join(
				os.Mkdir(name, 0o755), os.WriteFile(name+"/index.test.tsx", nil, 0o644), os.Symlink("index.test.tsx", name+"/link"),
				os.Rename(name, name+".old"), os.Remove(name+".old/link"), os.Remove(name+".old/index.test.tsx"), os.Remove(name+".old"),
			); err != nil {
				return err
			}
		}
		fmt.Println(time.Since(began).Seconds())
		return nil
	}
}

// BenchmarkGatedCallWithGlobs compares the gate's calls under 10,000 globs of every shape with those under none.
func BenchmarkGatedCallWithGlobs(b *testing.B) {
	w, rng := newWorld(b), rand.New(rand.NewPCG(1, 2))
	shapes := []string{"**/*.%s", "**/%s", "**/%s*", "**/*%s*", "%s/**/*.key", "src/*/%s/**/*.json", "**/*ts/%s.?", "**/button-*-%s", "**/[a-z]%s[0-9]"}
	var globs []string
	for i := range 10_000 {
		word := make([]byte, 6+rng.IntN(6))
		for i := range word {
			word[i] = byte('a' + rng.IntN(26))
		}
		globs = append(globs, fmt.Sprintf(shapes[i%len(shapes)], word))
	}
	subjects := []subject{{"none", sbxRun()}}
	list, err := json.Marshal(globs)
	must(b, err)
	for _, key := range []string{"denyWrite", "denyRead"} {
		file := w.write(key+".json", fmt.Sprintf(`{"sandbox": {"filesystem": {%q: %s}}}`, key, list))
		subjects = append(subjects, subject{key, sbxRun("--settings", file)})
	}
	compare(b, 9, subjects, func(s subject) float64 {
		return w.number(w.under(s, "sh", "-c", `"$HELPER" `+helperArg+" gated-calls"))
	})
}
