package review

import (
	"fmt"

	"sbx/profile"
)

const (
	maxInARow = 3
	maxInAll  = 20
)

// A Tally counts the reviewer's refusals in one conversation. A model that
// keeps being refused is stuck or probing, and either way needs a person.
type Tally struct {
	InARow int `json:"inARow"`
	InAll  int `json:"inAll"`
}

// Spent returns why the reviewer is no longer consulted, or "".
func (t Tally) Spent() string {
	switch {
	case t.InARow >= maxInARow:
		return fmt.Sprintf("the reviewer has refused %d calls in a row", maxInARow)
	case t.InAll >= maxInAll:
		return fmt.Sprintf("the reviewer has refused %d calls in this conversation", maxInAll)
	}
	return ""
}

// Count records a call's verdict, and whether the reviewer gave it.
func (t *Tally) Count(verdict profile.Verdict, reviewed bool) {
	switch {
	case t.Spent() != "":
	case verdict == profile.Deny && reviewed:
		t.InARow++
		t.InAll++
	case verdict == profile.Allow:
		t.InARow = 0
	}
}
