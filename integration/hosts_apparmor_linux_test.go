package integration

import "testing"

// Ubuntu's setting is on, but whether bubblewrap's profile takes capabilities away only shows on trying.
func TestCapabilitiesAreTriedUnderAppArmor(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("~/kernel/apparmor_restrict_unprivileged_userns", "1\n")
	w.sh("cp /proc/sys/kernel/overflow?id ~/kernel").ok()
	// A new /proc cannot be mounted where part of the old one is covered.
	r := w.within("--ro-bind ~/kernel /proc/sys/kernel", `sbx run --settings '{"sandbox": {"enableWeakerNestedSandbox": true}}' -- cat /etc/resolv.conf`).ok()
	if host.capable { // only an init that can mount puts its resolver there
		r.out("nameserver 127.0.0.1")
	} else {
		r.out("nameserver " + dnsAddress)
	}
}
