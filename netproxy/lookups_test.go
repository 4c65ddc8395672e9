package netproxy

import (
	"context"
	"errors"
	"net/netip"
	"strconv"
	"testing"
	"time"
)

func TestAnAnswerServesOnlyABurst(t *testing.T) {
	var recent recentLookups
	var asked byte
	ask := func(_ context.Context, name string) ([]netip.Addr, error) {
		if asked++; name == "absent.test" {
			return nil, errors.New("no such host")
		}
		return []netip.Addr{netip.AddrFrom4([4]byte{192, 0, 2, asked})}, nil
	}
	began := time.Now()
	for _, step := range []struct {
		name  string
		after time.Duration
		want  string
	}{
		{"a.test", 0, "192.0.2.1"},
		{"a.test", lookupLife - 1, "192.0.2.1"},
		{"b.test", 0, "192.0.2.2"},
		{"a.test", lookupLife, "192.0.2.3"},
		{"absent.test", 0, ""},
		{"absent.test", 0, ""},
		{"c.test", 0, "192.0.2.6"},
	} {
		addrs, err := recent.resolve(t.Context(), step.name, began.Add(step.after), ask)
		if (err != nil) != (step.want == "") || err == nil && addrs[0].String() != step.want {
			t.Errorf("%+v: got %v, %v", step, addrs, err)
		}
	}
	for i := range 3 * maxLookups {
		if _, err := recent.resolve(t.Context(), strconv.Itoa(i), began, ask); err != nil || len(recent.byName) > maxLookups {
			t.Fatalf("%d answers are held, %v", len(recent.byName), err)
		}
	}
}
