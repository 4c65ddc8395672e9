package bwrap

import (
	"reflect"
	"testing"

	"sbx/internal/linux/forkinit"
)

func TestTheUsualStartIsWhatNewAsksFor(t *testing.T) {
	if got := requestFor(forkinit.Usual.Path, baseOptions(false), nil); !reflect.DeepEqual(got, forkinit.Usual) {
		t.Errorf("New asks for %#v, but sbx starts ahead %#v", got, forkinit.Usual)
	}
}
