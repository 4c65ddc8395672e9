package permit

import (
	"os"
	"testing"
)

// A directory's own name is no pattern, as "app/[slug]" in a Next.js project is not.
func TestGlobsAreExpandedInAnyDirectory(t *testing.T) {
	for _, name := range []string{"plain", "[slug]", "[slug]/a/b", `back\slash`, "what?/a/b"} {
		s := newSite(t)
		s.project, s.home = s.root+"/projects/"+name, s.root+"/homes/"+name
		for _, file := range []string{"key.pem", "notes.txt", "lefthook.yml"} {
			s.write(file, "")
		}
		s.must(os.MkdirAll(s.home, 0o755))
		s.must(os.WriteFile(s.home+"/key.pem", nil, 0o600))
		j := s.judge(AcceptEdits, "ask Read(key.pem)", "ask Read(~/key.pem)")
		s.want(j, ask, "Bash", "cat *.pem", "cat ~/*.pem", "cat ke[!x].pem", "rm *.yml")
		s.want(j, allow, "Bash", "cat *.txt", "cat ~/*.txt", "cat ke[!y].pem", "rm *.txt")
	}
}
