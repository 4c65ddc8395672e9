package pack

import (
	"errors"
	"math"
	"net/netip"
	"reflect"
	"testing"
)

type Inner struct{ Path string }

type sample struct {
	Inner
	On       bool
	Low      int64
	High     uint64
	Streams  [3]bool
	Rules    []*Inner
	Absent   *Inner
	Files    map[string][]byte
	Listener []netip.AddrPort
}

func full() sample {
	return sample{
		Inner: Inner{"caf\xe9\x00"}, On: true, Low: math.MinInt64, High: math.MaxUint64, Streams: [3]bool{1: true},
		Rules: []*Inner{{}, nil, {"b"}}, Files: map[string][]byte{"\xff": {0, 200}, "": nil},
		Listener: []netip.AddrPort{netip.MustParseAddrPort("[::1]:53"), {}},
	}
}

func TestValuesComeBackWhole(t *testing.T) {
	for _, want := range []sample{{}, full()} {
		got := sample{Absent: &Inner{"stale"}}
		if err := Unmarshal(Marshal(want), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func TestDamageIsRefused(t *testing.T) {
	data := Marshal(full())
	for n := range data {
		if err := Unmarshal(data[:n], new(sample)); !errors.Is(err, ErrDamaged) {
			t.Errorf("the first %d bytes: %v", n, err)
		}
	}
	if err := Unmarshal(append(data, 0), new(sample)); !errors.Is(err, ErrDamaged) {
		t.Errorf("a byte too many: %v", err)
	}
	if err := Unmarshal(Marshal(uint64(1<<50)), new([]string)); !errors.Is(err, ErrDamaged) {
		t.Errorf("a huge length: %v", err)
	}
}

func TestNoFieldIsDropped(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("an unexported field was let through")
		}
	}()
	Marshal(struct{ Shown, hidden bool }{true, true})
}
