package permrule

import "testing"

func TestParse(t *testing.T) {
	for _, tt := range []struct {
		text string
		list List
		want Rule // the zero Rule is an error
	}{
		{"Bash", Allow, Rule{"Bash", ""}},
		{"Bash(*)", Allow, Rule{"Bash", ""}},
		{"Bash(echo (a) b)", Allow, Rule{"Bash", "echo (a) b"}},
		{"Task(Explore)", Deny, Rule{"Agent", "Explore"}},
		{"KillBash", Deny, Rule{"TaskStop", ""}},
		{"*", Deny, Rule{"*", ""}},
		{"mcp__*", Ask, Rule{"mcp__*", ""}},
		{"mcp__github__get_*", Allow, Rule{"mcp__github__get_*", ""}},
		{"mcp__s__t(a:b)", Deny, Rule{"mcp__s__t", "a:b"}},
		{"WebFetch(domain:a.test)", Allow, Rule{"WebFetch", "domain:a.test"}},
		{"*", Allow, Rule{}},
		{"B*", Allow, Rule{}},
		{"mcp__*", Allow, Rule{}},
		{"mcp__s__t(a:b)", Allow, Rule{}},
		{"", Deny, Rule{}},
		{"Read()", Deny, Rule{}},
		{"Read (.env)", Deny, Rule{}},
		{"Read(a) b", Deny, Rule{}},
		{"bash(ls)", Deny, Rule{}},
		{"Bash(:*)", Deny, Rule{}},
		{"WebFetch(a.test)", Deny, Rule{}},
		{"WebFetch(domain:https://a.test)", Deny, Rule{}},
		{"WebSearch(a*)", Deny, Rule{}},
	} {
		if got, err := Parse(tt.text, tt.list); got != tt.want || (err != nil) != (tt.want == Rule{}) {
			t.Errorf("%s %q = %+v, %v", tt.list, tt.text, got, err)
		}
	}
}

func TestPath(t *testing.T) {
	for _, tt := range []struct {
		content string
		list    List
		want    Path
	}{
		{"//tmp/a", Allow, Path{Anchor: Root, Glob: "tmp/a"}},
		{"//**/.env", Deny, Path{Anchor: Root, Glob: "**/.env"}},
		{"/docs/**", Deny, Path{Anchor: Source, Glob: "docs/**"}},
		{"~/Documents/*.pdf", Deny, Path{Anchor: Home, Glob: "Documents/*.pdf"}},
		{".env", Allow, Path{Glob: ".env", AnyDepth: true}},
		{"**/.env", Allow, Path{Glob: ".env", AnyDepth: true}},
		{"./.env", Allow, Path{Glob: ".env"}},
		{"./.env", Deny, Path{Glob: ".env", AnyDepth: true}},
		{"build/", Deny, Path{Glob: "build", AnyDepth: true}},
		{"src/**", Allow, Path{Glob: "src/**"}},
		{"src/**", Ask, Path{Glob: "src/**", AnyDepth: true}},
		{"src/components/**", Deny, Path{Glob: "src/components/**"}},
		{"!sample.env", Deny, Path{Glob: "sample.env", AnyDepth: true, Negated: true}},
		{`\!a\*/b\ c`, Deny, Path{Glob: "!a[*]/b c"}},
		{"../x", Deny, Path{Glob: "../x", Escapes: true}},
		{".", Deny, Path{}},
	} {
		if got := (Rule{Read, tt.content}).Path(tt.list); got != tt.want {
			t.Errorf("%s %q = %+v, want %+v", tt.list, tt.content, got, tt.want)
		}
	}
}
