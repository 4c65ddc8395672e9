package enclosing

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/layer"
	"sbx/profile"
)

// A Sandbox is the one that this process runs in.
type Sandbox struct {
	Proxy *url.URL
	// Certain is set if the system shows that it is there. Otherwise only variables say
	// so, which anyone could have set, and no command may be run on their word.
	Certain bool
}

// Explain is [profile.Policy.Explain] for the sandbox's policy. If there are options, they must ask for no other.
func (s *Sandbox) Explain(options profile.Options, action profile.Action, target string) (profile.Explanation, error) {
	if !reflect.ValueOf(options).IsZero() {
		policy, err := profile.Load(options)
		if err == nil {
			err = s.Holds(options, policy)
		}
		if err != nil {
			return profile.Explanation{}, err
		}
	}
	isHost := action == profile.ActionConnect && !profile.NamesSocket(target) || strings.HasPrefix(target, "https://") || strings.HasPrefix(target, "http://")
	if target != "" && !isHost {
		home, _ := os.UserHomeDir() // without one, "~" is only a name
		if target = fspath.ExpandHome(target, home); !filepath.IsAbs(target) {
			dir, err := os.Getwd()
			if err != nil {
				return profile.Explanation{}, err
			}
			target = dir + "/" + target // not Join, which would drop "link/.."
		}
		if real := fspath.RealPath(target); !fspath.Within(target, "/dev") && !leadsThroughHidden(target) { // a link in a private layer is there only inside
			target = layer.Unalias(real)
		}
	}
	a, err := s.ask(whyPath + "?" + url.Values{"action": {string(action)}, "target": {target}}.Encode())
	return a.Explanation, err
}

// leadsThroughHidden reports whether path crosses a link in a hidden directory. With no mounts, one can be read, but not followed by an open.
func leadsThroughHidden(path string) bool {
	_, links := fspath.Resolver{}.Resolve(path)
	return slices.ContainsFunc(links, func(link string) bool { return errors.Is(unix.Access(fspath.Parent(link), unix.R_OK), unix.EACCES) })
}

// Holds returns an error if options, and the settings that policy has read by them, ask for a rule that the sandbox lacks.
func (s *Sandbox) Holds(options profile.Options, policy *profile.Policy) error {
	a, err := s.ask(rulesPath)
	switch {
	case err != nil:
		return err
	case options.Workspace != "" && policy.Places.Workspace != a.Workspace:
		return Lacks("--workspace " + options.Workspace)
	case options.SettingSources != nil:
		return Lacks("--setting-sources")
	}
	for _, e := range policy.Entries {
		// The sandbox has read this very line, and has made of it what its own flags and trust say.
		if e.Ignored != "" || e.Scope != profile.ScopeFlag && slices.Contains(a.Digests, asWritten(e)) {
			continue
		}
		meant := gaps(policy, e)
		if !slices.Contains(a.Digests, inEffect(e)) || slices.ContainsFunc(a.Gaps[inEffect(e)], func(gap string) bool { return !slices.Contains(meant, gap) }) {
			return Lacks(e.String())
		}
	}
	return nil
}

// Lacks returns the error for something that only a new sandbox could give.
func Lacks(what string) error {
	return &profile.Error{
		Err:  fmt.Errorf("this is already an sbx sandbox, and it cannot take on %s", what),
		Hint: "leave that out to use this sandbox as it is, or run sbx outside",
	}
}

func (s *Sandbox) ask(question string) (a answer, err error) {
	req, err := http.NewRequest(http.MethodGet, "http://"+s.Proxy.Host+question, nil)
	if err != nil {
		return a, err
	}
	if password, ok := s.Proxy.User.Password(); ok {
		req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("sbx:"+password)))
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 30 * time.Second}
	resp, err := client.Do(req)
	if err == nil {
		defer resp.Body.Close()
		err = json.NewDecoder(resp.Body).Decode(&a)
	}
	switch {
	case err != nil:
		return a, &profile.Error{Err: fmt.Errorf("this is already an sbx sandbox, and it does not tell its rules: %w", err), Hint: "run sbx outside"}
	case a.Error != "":
		return a, &profile.Error{Err: errors.New(a.Error), Hint: a.Hint}
	}
	return a, nil
}
