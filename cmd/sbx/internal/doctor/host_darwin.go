package doctor

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"sbx"
	"sbx/internal/backend"
	"sbx/profile"
)

// host tries what rests on Seatbelt's own behaviour, which no test on Linux can show.
func (r *Result) host(*profile.Policy) bool {
	version, _ := unix.Sysctl("kern.osproductversion") // it is only shown
	r.add("host", OK, "macOS "+version, "")
	checks, err := trySeatbelt()
	if err != nil {
		r.fail("seatbelt", err)
		return false
	}
	for _, c := range checks {
		r.add(c.Name, c.Status, c.Detail, c.Fix)
	}
	return true
}

func init() {
	backend.RoleDoctorSeatbelt.Serve(1, func(args []string) error {
		launcher, _ := strconv.Atoi(args[0]) // trySeatbelt wrote it
		return json.NewEncoder(os.Stdout).Encode(seatbeltChecks(launcher))
	})
}

// seatbeltChecks runs in the sandbox. Each refusal has a control that must succeed.
func seatbeltChecks(launcher int) (checks []Check) {
	try := func(name string, control, refused error) {
		const fix = "do not rely on sbx on this version of macOS, and report it"
		switch {
		case refused == nil:
			checks = append(checks, Check{name, Failed, "was NOT refused", fix})
		case control != nil:
			checks = append(checks, Check{name, Failed, "refuses too much: " + control.Error(), fix})
		default:
			checks = append(checks, Check{name, OK, "refused: " + refused.Error(), ""})
		}
	}
	create := func(name string) error { return os.WriteFile(name, nil, 0o600) }
	read := func(name string) error {
		_, err := os.ReadFile(name)
		return err
	}
	environment := func(pid int) error {
		_, err := unix.SysctlRaw("kern.procargs2", pid)
		return err
	}
	try("absent protected", create("plain"), create(".mcp.json"))
	try("letter case", create("Other"), create(".ENVRC"))
	try("live glob", create("new.pub"), create("new.key"))
	try("narrower read", read("hidden/open"), read("hidden/closed"))
	try("pinned parent", os.Rename("plain", "moved"), os.Rename("dir", "away"))
	try("link to hidden", os.Link("moved", "again"), errors.Join(os.Link("hidden/closed", "link"), read("link")))
	try("link to read-only", os.Link("moved", "thrice"), os.Link("dir/kept", "alias"))
	if control := unix.Clonefile("moved", "twin", 0); errors.Is(control, unix.ENOTSUP) {
		checks = append(checks, Check{"directory clone", Limited, "not tried: this volume cannot clone", ""})
	} else {
		try("directory clone", control, unix.Clonefile("dir", "copy", 0))
	}
	try("name at any depth", os.MkdirAll("new/node_modules/.vscode", 0o700), os.Mkdir("new/.vscode", 0o700))
	try("link at a grant", os.Symlink("/", "free"), errors.Join(os.Symlink("/", "planted"), os.Rename("planted", "../granted")))
	try("sbx's environment", nil, environment(launcher))
	try("signal to sbx", unix.Kill(os.Getpid(), 0), unix.Kill(launcher, 0))
	try("proxy without token", askProxy(true), askProxy(false))
	return checks
}

// askProxy succeeds if the proxy gets as far as judging a request.
func askProxy(withToken bool) error {
	proxy, err := url.Parse(os.Getenv("HTTP_PROXY"))
	if err != nil {
		return err
	}
	if !withToken {
		proxy.User = nil
	}
	resp, err := (&http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy)}}).Get("http://probe.invalid/")
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusProxyAuthRequired {
		return errors.New(resp.Status)
	}
	return nil
}

func trySeatbelt() (checks []Check, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp("", "sbx")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	workspace := filepath.Join(scratch, "work")
	for _, name := range []string{"hidden/open", "hidden/closed", "dir/kept"} {
		path := filepath.Join(workspace, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)); err != nil {
			return nil, err
		}
	}
	cmd := sbx.Command(self, string(backend.RoleDoctorSeatbelt), strconv.Itoa(os.Getpid()))
	cmd.Dir, cmd.Offline, cmd.Confined = workspace, true, true
	cmd.Settings = profile.Options{
		SettingSources: []profile.Scope{},
		AllowWrite:     []string{"../granted"}, DenyRead: []string{"hidden"}, AllowRead: []string{"hidden/open"}, DenyWrite: []string{"**/*.key", "dir/kept"},
	}
	out, err := runInScratch(cmd)
	if err != nil {
		return nil, fmt.Errorf("the probe failed: %w", err)
	}
	err = json.Unmarshal(out, &checks)
	return checks, err
}
