package shortcut

import (
	"strings"
	"testing"
)

func TestSplit(t *testing.T) {
	for line, want := range map[string]string{
		"sbx run --keep w -- ls -l":                     "ls -l",
		"sbx run -q --keep w --timeout 1s -c ls":        "ls",
		"sbx run --keep -- -- -- -c":                    "-- -c",
		"sbx run --keep-for-agent --workspace /p -c ls": "agent: ls",
		"/bin/sbx-shell -lc ls":                         "agent: -lc ls",
		"sbx-shell -c ls":                               "agent: -c ls",
		"sbx-shell --sbx-keep":                          "",
		"not-sbx-shell -c ls":                           "",
		"sbx run --keep w -c ls --allow-write /":        "",
		"sbx run --keep w --report r -- ls":             "",
		"sbx run --keep w --keep-for-agent -- ls":       "",
		"sbx run --keep w ls -- x":                      "",
		"sbx run --keep w --":                           "",
		"sbx run --keep":                                "",
		"sbx run -- ls":                                 "",
		"sbx learn --keep w -- ls":                      "",
		"sbx":                                           "",
	} {
		tail, forAgent := split(strings.Fields(line))
		got := strings.Join(tail, " ")
		if forAgent {
			got = "agent: " + got
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
