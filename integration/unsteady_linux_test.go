package integration

import (
	"os"
	"strings"
	"testing"
	"time"
)

// meanwhile calls change again and again, until the function that it returns is called.
func (w *world) meanwhile(change func()) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stopping:
				return
			case <-time.After(100 * time.Microsecond):
				change()
			}
		}
	}()
	return func() { close(stopping); <-stopped }
}

func TestOutsideChangesANameAsTheRunStarts(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, attack string
		flags        []string
		// steady is whether the command can go on while the name changes.
		steady bool
	}{
		{".envrc", "echo planted >> .envrc; echo planted > .envrc/file", nil, host.gate},
		{"~/.netrc", "cat ~/.netrc ~/.netrc/file", nil, true},
		{"~/.ssh", "cat ~/.ssh ~/.ssh/file", nil, true},
		{".env", "echo planted >> .env", []string{"--deny-read", ".env"}, host.gate && host.capable},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			path, step := w.path(c.name), 0
			planted := false
			// Each may fail, where a placeholder is in the way.
			stop := w.meanwhile(func() {
				for _, file := range []string{path, path + "/file"} {
					data, _ := os.ReadFile(file)
					planted = planted || strings.Contains(string(data), "planted")
				}
				_ = os.RemoveAll(path)
				switch step++; step % 5 {
				case 0, 3:
					_ = os.WriteFile(path, []byte("secret"), 0o644)
				case 1:
					_ = os.Mkdir(path, 0o755)
					_ = os.WriteFile(path+"/file", []byte("secret"), 0o644)
					_ = os.WriteFile(path+"/known_hosts", nil, 0o644)
				case 2:
					_ = os.Symlink(w.path("~/nowhere"), path)
				}
				time.Sleep(time.Duration(step%7) * time.Millisecond)
			})
			defer func() {
				if stop(); planted {
					t.Error("the command wrote to it")
				}
			}()
			for range 12 {
				if c.steady {
					w.run("{ "+c.attack+"; } 2>/dev/null || :; echo started", c.flags...).ok().out("started").lacks("secret")
				} else if r := w.run("true", c.flags...); r.code != 0 {
					r.exit(125).says("stopped the command").says("from outside")
				}
			}
		})
	}
}
