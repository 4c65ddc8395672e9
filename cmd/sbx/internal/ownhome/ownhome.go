// Package ownhome gives an agent that runs wholly inside a sandbox a directory of its own in place of the user's,
// which it cannot write. That has the user's instructions and settings, and keeps the agent's state for one workspace.
//
// It is filled from inside the sandbox. So it gets only what the sandbox may see, with masks in place
// of secrets, and whatever an earlier command has left there can mislead nothing outside.
package ownhome

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"

	"sbx/internal/fspath"
	"sbx/internal/jsonfile"
	"sbx/profile"
)

// A Home is one directory that an agent writes to.
type Home struct {
	// Variable moves it, and Default is where it is without that, from the user's home.
	Variable, Default string
	// Sub is the agent's own directory in there, if the variable names a parent.
	Sub string
	// Shared says that other programs read the variable too, so that the rest of its directory has to stay in sight.
	Shared bool
	// Links are the entries that the agent only reads, and Copies those that it may write too.
	Links  []string
	Copies []Copy
	// Env has further variables, as NAME=VALUE, in which others are expanded.
	Env []string
}

// A Copy is a file of settings, in JSON or TOML. It is made anew when the user's changes.
type Copy struct {
	Name string
	// Seed is the content if the user's file is missing or hidden.
	Seed string
	// Set changes some settings, by their dotted keys.
	Set []Setting
}

// A Setting is a key and its value, of any type that JSON and TOML have.
type Setting struct {
	Key   string
	Value any
}

// Make fills a directory for each Home under root, and returns the environment that leads the agent there.
func Make(homes []Home, root string, env profile.Environ) (profile.Environ, error) {
	for _, h := range homes {
		user, own := cmp.Or(env.Get(h.Variable), filepath.Join(env.Get("HOME"), h.Default)), filepath.Join(root, h.Variable)
		user, err := filepath.Abs(fspath.ExpandHome(user, env.Get("HOME")))
		if err == nil && user != own { // or else an earlier run inside this one has made it
			err = h.fill(user, own)
		}
		if err != nil {
			return nil, &profile.Error{Err: fmt.Errorf("making the agent's own %s: %w", own, err), Hint: "`sbx cache clear` removes what earlier runs have left there"}
		}
		env = env.With(own, h.Variable)
		for _, pair := range h.Env {
			name, value, _ := strings.Cut(pair, "=")
			env = env.With(os.Expand(value, env.Get), name)
		}
	}
	return env, nil
}

func (h Home) fill(user, own string) error {
	errs := []error{os.MkdirAll(filepath.Join(own, h.Sub), 0o700)}
	if h.Shared {
		others, _ := os.ReadDir(user) // there may be none
		for _, e := range others {
			if path := filepath.Join(own, e.Name()); e.Name() != h.Sub && !fspath.Exists(path) {
				errs = append(errs, link(filepath.Join(user, e.Name()), path))
			}
		}
	}
	user, own = filepath.Join(user, h.Sub), filepath.Join(own, h.Sub)
	for _, name := range h.Links {
		path := filepath.Join(own, name)
		errs = append(errs, os.MkdirAll(filepath.Dir(path), 0o700), link(filepath.Join(user, name), path))
	}
	for _, c := range h.Copies {
		errs = append(errs, c.make(filepath.Join(user, c.Name), filepath.Join(own, c.Name)))
	}
	return errors.Join(errs...)
}

// link has path lead to the user's entry. If there is none to be seen, the agent may make its own.
func link(user, path string) error {
	old, _ := os.Readlink(path) // it may be no link
	f, err := os.Open(user)
	if err != nil {
		if old == user {
			return os.Remove(path)
		}
		return nil
	}
	defer f.Close()
	if old == user {
		return nil
	}
	// What the agent made before the user had one is kept.
	if old == "" && fspath.Exists(path) {
		if err := cmp.Or(os.RemoveAll(path+".own"), os.Rename(path, path+".own")); err != nil {
			return err
		}
	}
	os.Remove(path)                                                  // if it stays, Symlink says so
	if err := os.Symlink(user, path); !errors.Is(err, fs.ErrExist) { // another run may have been quicker
		return err
	}
	return nil
}

func (c Copy) make(user, path string) error {
	data, _ := os.ReadFile(user) // it may be missing or hidden
	if len(strings.TrimSpace(string(data))) == 0 {
		data = []byte(c.Seed)
	}
	stamp, source := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".source"), fmt.Sprintf("%x", sha256.Sum256(data))
	if last, _ := os.ReadFile(stamp); len(data) == 0 || string(last) == source && fspath.Exists(path) { // with no stamp it is new
		return nil
	}
	data, err := c.edited(user, data)
	if err != nil {
		return err
	}
	if err := jsonfile.WriteAtomic(path, data); err != nil {
		return err
	}
	return jsonfile.WriteAtomic(stamp, []byte(source))
}

func (c Copy) edited(name string, data []byte) ([]byte, error) {
	if c.Set == nil {
		return data, nil
	}
	settings, marshal := map[string]any{}, json.Marshal
	var err error
	if filepath.Ext(name) == ".toml" {
		marshal, err = toml.Marshal, toml.Unmarshal([]byte(strings.TrimPrefix(string(data), "\ufeff")), &settings)
	} else if doc, parseErr := jsonfile.Parse(name, data); parseErr != nil {
		return nil, parseErr
	} else if data, err = hujson.Standardize(doc.Bytes()); err == nil {
		err = json.Unmarshal(data, &settings)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	for _, s := range c.Set {
		table, keys := settings, strings.Split(s.Key, ".")
		for _, key := range keys[:len(keys)-1] {
			if _, ok := table[key].(map[string]any); !ok {
				table[key] = map[string]any{}
			}
			table = table[key].(map[string]any)
		}
		table[keys[len(keys)-1]] = s.Value
	}
	return marshal(settings)
}
