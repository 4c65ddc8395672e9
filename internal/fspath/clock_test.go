package fspath

import (
	"testing"
	"time"
)

func TestAWholeSecondMayStandForALaterTime(t *testing.T) {
	whole, fine := time.Unix(100, 0), time.Unix(100, 1)
	if then := time.Unix(101, 0); SurelyBefore(whole, then) || !SurelyBefore(fine, then) {
		t.Error("a second later, only the time with a fraction is surely past")
	}
	if !SurelyBefore(whole, time.Unix(103, 0)) || SurelyBefore(fine, fine.Add(time.Millisecond)) {
		t.Error("the lag is not bounded by a tick")
	}
}
