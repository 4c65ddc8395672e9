package recent

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"sbx/profile"
)

func TestRecordsAreBoundedAndVersioned(t *testing.T) {
	here := profile.Places{State: t.TempDir(), Workspace: "/here"}
	there := profile.Places{State: here.State, Workspace: "/there"}
	for i := range 3 * most {
		Note(there, profile.Grant{Kind: profile.GrantHost, Target: fmt.Sprint(i, ".test")})
	}
	if n := len(List(there)); n > most || n < most/2 {
		t.Errorf("there are %d records", n)
	}
	first, second := profile.Grant{Kind: profile.GrantHost, Target: "a.test"}, profile.Grant{Kind: profile.GrantRead, Target: "/x"}
	for _, g := range []profile.Grant{first, second, first} {
		Note(here, g)
	}
	for name, content := range map[string]string{"torn": `{"version": 1, "ki`, "newer": `{"version": 2, "kind": "host", "target": "b.test", "time": "2999-01-01T00:00:00Z"}`} {
		if err := os.WriteFile(filepath.Join(dirOf(here), here.WorkspaceID()+"-"+name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got := List(here); len(got) != 2 || got[0].Grant != first || got[1].Grant != second {
		t.Errorf("the list is %v", got)
	}
}
