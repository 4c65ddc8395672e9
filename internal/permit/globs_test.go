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

func TestQuotedPartsOfAGlobAreLiteral(t *testing.T) {
	s := newSite(t)
	for _, file := range []string{"app/[slug]/key.pem", "app/[slug]/a/b/key.pem", "app/[id]/page.tsx", "app/i/key.pem", "app/[!x]/key.pem", `a\b/key.pem`, "a[b/key.pem"} {
		s.write(file, "")
	}
	j := s.judge(AcceptEdits, "deny Read(**/*.pem)", "allow Bash(cat *)")
	s.want(j, deny, "Bash",
		`cd 'app/[slug]' && cat *`, `cat 'app/[slug]'/*`, `cat "app/[slug]/"*`, `cat app/\[slug\]/*`, `cat app\/\[slug]/*`,
		`cat '`+s.project+`/app/[slug]'/*`, `cat ~/../project/'app/[slug]'/*`, `cat 'app/[slug]'/a/b/*`, `cat app/'[sl'*/*`,
		`cat app/\[!x]/*`, `cat 'a\b'/*`, `cat a[b/*`, `cat app/{x,'[slug]'}/*`, `cat < 'app/[slug]'/k*`,
		`d='app/[slug]'; cat "$d"/*`, `cat "${d:-app/[slug]}"/*`, `for f in 'app/[slug]'/*; do cat "$f"; done`,
		`cat app/[id]/*`, `cat app/[[:alpha:]]/*`, `cat app/['!'i]/*`, `cd app; cat ["i"]/key.pe["m"]`, `d='app/[id]/*'; cat $d`)
	s.want(j, allow, "Bash",
		`cat 'app/[id]'/*`, `cat app/\[id\]/*`, `cat app/[slug]/*`, `cat 'app/[slug]'/*.tsx`, `cat 'app/*'/*`, `cat app/[a'-'z]/*`,
		`rm 'app/[id]'/*`, `rm -r 'app/[id]'/*`)
	s.want(j, ask, "Bash", `rm app/[xy]/*`, `rm -r app/[xy]/*`)
}
