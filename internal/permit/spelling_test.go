package permit

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/unicode/norm"
)

// lstatAsMacOS finds a file as APFS does: in any case and Unicode form, and under the data volume too.
func lstatAsMacOS(path string) (fs.FileInfo, error) {
	if len(path) > len(dataVolume) && strings.EqualFold(path[:len(dataVolume)], dataVolume) {
		path = path[len(dataVolume):]
	}
	found := "/"
	for name := range strings.SplitSeq(path, "/") {
		entries, _ := os.ReadDir(found)
		for _, e := range entries {
			if strings.EqualFold(norm.NFD.String(e.Name()), norm.NFD.String(strings.ReplaceAll(name, "ß", "ss"))) {
				name = e.Name()
			}
		}
		found = filepath.Join(found, name)
	}
	return os.Lstat(found)
}

func TestPathsAreJudgedAsTheFileSystemSpellsThem(t *testing.T) {
	s := newSite(t)
	for _, name := range []string{"../home/.ssh/id_ed25519", "../home/cle\u0301/key", "../home/Private/key", "../home/notes", ".git/HEAD", ".git/hooks/a", "src/a.pem", "src/main.go"} {
		s.write(name, "x")
	}
	s.must(os.Symlink(s.home+"/.SSH", s.project+"/link"))
	j := s.judge(Bypass, `"filesystem": {"denyRead": ["~/cl\u00e9", "~/private", "**/*.pem"], "denyWrite": ["Generated"]}`)
	hidden := list{
		"~/.SSH/id_ed25519", "~/.ßh/id_ed25519", dataVolume + s.home + "/.ssh/id_ed25519", strings.ToUpper(dataVolume+s.home) + "/.ssh/id_ed25519",
		"~/cle\u0301/key", "~/CL\u00c9/key", "~/Private/key", "LINK/id_ed25519", "src/A.PEM",
	}
	closed := list{".GIT/hooks/x", ".git/HOOKS/a", ".VSCode/tasks.json", ".MCP.json"}
	if _, err := os.Lstat(s.project + "/SRC"); err != nil { // where case matters, these are other files
		s.want(j, allow, "Read", hidden...)
		s.want(j, allow, "Write", "generated/x")
		s.want(j, deny, "Write", "../PROJECT/src/main.go")
	}
	j.lstat = lstatAsMacOS
	s.want(j, deny, "Read", append(hidden, "/.vol/1/2", "/.nofollow"+s.home+"/.ssh/id_ed25519")...)
	s.want(j, ask, "Write", closed...)
	s.want(j, deny, "Write", "generated/x")
	s.want(j, deny, "Grep", strings.ToUpper(s.home))
	s.want(j, allow, "Read", "~/NOTES", dataVolume+s.home+"/notes")
	s.want(j, allow, "Write", "SRC/Main.go", "src/New.go", "../PROJECT/src/main.go", dataVolume+s.project+"/README.md")
}
