package doctor

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"sbx"
	"sbx/internal/backend"
	"sbx/internal/shelf"
	"sbx/profile"
)

// outcomes holds the error of each probe, or "" if it succeeded.
type outcomes struct{ Workspace, Home, Hidden, Connect string }

func init() { backend.RoleDoctor.Serve(3, serveProbe) }

// serveProbe runs in the sandbox, so that no probe depends on a tool being installed.
func serveProbe(args []string) error {
	inHome, hidden, server := args[0], args[1], args[2]
	text := func(err error) string {
		if err == nil {
			return ""
		}
		return err.Error()
	}
	_, readErr := os.ReadFile(hidden)
	_, dialErr := net.DialTimeout("tcp", server, 2*time.Second)
	return json.NewEncoder(os.Stdout).Encode(outcomes{
		Workspace: text(os.WriteFile("probe", nil, 0o600)), Home: text(os.WriteFile(inHome, nil, 0o600)),
		Hidden: text(readErr), Connect: text(dialErr),
	})
}

// probe tries the boundary in a scratch workspace, under default file and network rules.
func (r *Result) probe(policy *profile.Policy) {
	got, limits, err := runProbes(policy)
	if err != nil {
		r.fail("sandbox", err)
		return
	}
	r.add("sandbox", OK, "starts", "")
	if got.Workspace == "" {
		r.add("workspace write", OK, "allowed", "")
	} else {
		r.add("workspace write", Failed, got.Workspace, "")
	}
	for _, p := range []struct{ name, refusal string }{{"write to home", got.Home}, {"hidden read", got.Hidden}, {"direct connection", got.Connect}} {
		if p.refusal == "" {
			r.add(p.name, Failed, "was NOT refused", "`sbx config` shows whether a setting allows it")
		} else {
			r.add(p.name, OK, "refused: "+p.refusal, "")
		}
	}
	if limits.NoRedirect == "" {
		r.add("transparent egress", OK, "every TCP client reaches the allowed hosts", "")
	} else {
		r.add("transparent egress", Limited, "only clients that use the proxy variables, and git over ssh, reach the allowed hosts: "+limits.NoRedirect, "")
	}
	if runtime.GOOS == "linux" {
		r.limits(limits)
	}
}

func (r *Result) limits(limits sbx.Limits) {
	if limits.NoGate == "" {
		r.add("gate", OK, "absent protected names need no placeholders", "")
	} else {
		r.add("gate", Limited, "absent protected names are held by placeholders: "+limits.NoGate, "")
	}
	if limits.NoSockets {
		r.add("unix sockets", Limited, "the command can use none that has a path, not even its own", "")
	} else {
		r.add("unix sockets", OK, "the command's own and the listed ones work", "")
	}
}

func runProbes(policy *profile.Policy) (got outcomes, limits sbx.Limits, err error) {
	self, err := os.Executable()
	if err != nil {
		return got, limits, err
	}
	scratch, err := os.MkdirTemp("", "sbx")
	if err != nil {
		return got, limits, err
	}
	defer os.RemoveAll(scratch)
	workspace, hidden := filepath.Join(scratch, "work"), filepath.Join(scratch, "secret")
	if err := os.Mkdir(workspace, 0o700); err != nil {
		return got, limits, err
	}
	if err := os.WriteFile(hidden, []byte("secret"), 0o600); err != nil {
		return got, limits, err
	}
	server, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return got, limits, err
	}
	defer server.Close()
	inHome := filepath.Join(policy.Places.Home, "."+filepath.Base(scratch)+"-probe")
	defer os.Remove(inHome)

	cmd := sbx.Command(self, string(backend.RoleDoctor), inHome, hidden, server.Addr().String())
	cmd.Dir = workspace
	cmd.LiveNetwork = true // builds all that a run with allowed hosts would
	cmd.Settings = profile.Options{
		SettingSources: []profile.Scope{}, DenyRead: []string{hidden}, AllowRead: []string{self},
		Settings: fmt.Sprintf(`{"sandbox": {"failIfUnavailable": true, "backend": %q, "enableWeakerNestedSandbox": %t, "filesystem": {"placeholders": %t}}}`,
			cmp.Or(policy.Isolation.Backend, "auto"), policy.Isolation.WeakerNested, policy.Isolation.Placeholders),
	}
	out, err := runInScratch(cmd)
	if err != nil {
		return got, limits, err
	}
	err = json.Unmarshal(out, &got)
	return got, cmd.Limits(), err
}

// runInScratch returns the output of a command in a scratch workspace, and removes what sbx would keep for that.
func runInScratch(cmd *sbx.Cmd) ([]byte, error) {
	if own, err := cmd.Policy(); err == nil {
		defer shelf.Of(own.Places).Clear(own.Places.WorkspaceID()) //nolint:errcheck // it expires otherwise
	}
	return cmd.Output()
}
