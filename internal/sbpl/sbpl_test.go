package sbpl

import (
	"strings"
	"testing"
)

const start = "(version 1)\n(deny default)\n"

func TestRejectsWhatItDoesNotKnow(t *testing.T) {
	for rule, want := range map[string]string{
		`(import "bsd.sb")`:                                                 "want allow or deny",
		`(allow default)`:                                                   "plain default",
		`(allow file-mount)`:                                                "unknown or misplaced operation",
		`(allow (literal "/a"))`:                                            "no operation",
		`(allow file-read* (prefix "/a"))`:                                  "no filter prefix",
		`(allow mach-lookup (literal "/a"))`:                                "no filter literal",
		`(allow file-read* (literal "/a" "/b"))`:                            "unknown arguments",
		`(allow file-read* (subpath "/a/"))`:                                "final slash",
		`(allow file-read* (subpath "a"))`:                                  "absolute",
		`(allow file-read* (require-any))`:                                  "want a filter",
		`(allow file-read* (with report))`:                                  "unknown modifier",
		`(allow file-read* (regex #"^/a"))`:                                 "unexpected '#'",
		`(allow file-read* (regex "/a"))`:                                   "not anchored",
		`(allow file-read* (regex "^/a.b"))`:                                "a dot",
		`(allow file-read* (regex "^/(?i)a"))`:                              "a repeat of nothing",
		`(allow file-read* (regex "^/[é]"))`:                                "a class",
		`(allow file-read* (literal "/\u0041"))`:                            "unknown escape",
		`(allow file-read* (literal "/a\x00"))`:                             "unknown escape",
		"(allow file-read* (literal \"/a\nb\"))":                            "control character",
		`(allow file-read* (literal "/a))`:                                  "string is not closed",
		`(allow file-read* (literal "/a")`:                                  "bracket is not closed",
		`(allow file-read*))`:                                               "closes nothing",
		`(allow network-outbound (local ip "localhost:*"))`:                 "wrong end",
		`(allow network-outbound (remote ip "example.com:443"))`:            "unknown address",
		`(deny file-ioctl (ioctl-command TIOCSTI))`:                         "takes numbers",
		`(allow file-read* (literal "/` + strings.Repeat("a", 1025) + `"))`: "1026 bytes",
	} {
		if _, err := Parse(start + rule); err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "line 3") {
			t.Errorf("%.60s: got %v, want %q on line 3", rule, err, want)
		}
	}
}

func TestCheck(t *testing.T) {
	p, err := Parse(start + `
		; open
		(allow file-read* file-write* (subpath "/a") (literal "/q\"\\\n\x01"))
		; closed
		(deny file-read* (require-all (regex "^/a/[^/]*\\.key(/|$)") (require-not (literal "/a/ok.key"))) (with message "tag"))
		(allow file-read* (regex "^/one/[^/]$"))
		(allow network-outbound (remote tcp "localhost:80") (remote unix-socket (subpath "/s")))
		(deny file-write-unlink (literal "/b"))
		(allow file-write* (literal "/b"))`)
	if err != nil {
		t.Fatal(err)
	}
	read := func(path string) Request { return Request{Operation: "file-read-data", Path: path} }
	dial := func(a Address) Request { return Request{Operation: "network-outbound", Remote: a} }
	for req, want := range map[Request]bool{
		read("/a"): true, read("/a/b"): true, read("/ab"): false, read("/q\"\\\n\x01"): true,
		read("/a/x.key"): false, read("/a/x.key/y"): false, read("/a/x.keys"): true, read("/a/ok.key"): true,
		read("/one/e"): true, read("/one/é"): false,
		dial(Address{Port: 80, Loopback: true}): true, dial(Address{Port: 80}): false,
		dial(Address{Port: 81, Loopback: true}): false, dial(Address{Port: 80, Loopback: true, UDP: true}): false,
		{Operation: "network-outbound", Path: "/s/x"}: true, {Operation: "file-ioctl", Path: "/a"}: false,
	} {
		if v, err := p.Check(req); err != nil || v.Allowed != want {
			t.Errorf("%+v: got %+v, %v", req, v, err)
		}
	}
	if v, _ := p.Check(read("/a/x.key")); v != (Verdict{Line: 7, Reason: "closed"}) {
		t.Errorf("the deciding rule is %+v", v)
	}
	for _, req := range []Request{{Operation: "file-write-unlink", Path: "/b"}, {Operation: "file-mount"}} {
		if v, err := p.Check(req); err == nil {
			t.Errorf("%+v: got %+v, want an error", req, v)
		}
	}
}
