package seatbelt

import (
	"encoding/json"
	"testing"

	"sbx/profile"
)

func TestDenials(t *testing.T) {
	s := newSite(t, "project")
	policy := s.load(t, "", profile.Options{})
	for message, want := range map[string]string{
		"Sandbox: cat(42) deny(1) file-read-data " + s.home + "/.aws/a b\nTAG":                 "read " + s.home + `/.aws/a b (credential store "~/.aws")`,
		"3 duplicate reports for Sandbox: touch(7) deny(1) file-write-create /opt/x\nTAG":      "write /opt/x (not in allowWrite)",
		"Sandbox: mv(7) deny(1) file-write-unlink " + s.project + "\nTAG":                      "write " + s.project + " (not in the Seatbelt profile)",
		"Sandbox: cp(7) deny(1) file-clone /x\nTAG":                                            "file-clone /x (a directory cannot be cloned)",
		"Sandbox: nc(7) deny(1) network-outbound remote:*:443\nTAG":                            "connect remote:*:443 (not through the proxy)",
		"Sandbox: go(7) deny(1) mach-lookup com.apple.fonts\nTAG":                              "mach-lookup com.apple.fonts (not in allowMachLookup)",
		"Sandbox: sh(7) deny(1) mach-lookup com.apple.diagnosticd\nTAG":                        "",
		"Sandbox: sh(7) deny(1) sysctl-read kern.iossupportversion\nTAG":                       "",
		"Sandbox: cat(42) deny(1) file-read-data /a/file/of/some/other/sandbox\nANOTHER-LABEL": "",
	} {
		line, err := json.Marshal(map[string]string{"eventMessage": message})
		must(t, err)
		got := ""
		if d, ok := parseDenial(line, "TAG"); ok && !isNoise(d) {
			got = d.Event(policy).String()
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", message, got, want)
		}
	}
}
