package runner

import (
	"errors"

	"sbx/internal/proc"
)

const waitAll = 0

func limit(int, []int, int) error { return errors.ErrUnsupported }

func threadsBeside(int) int { return 0 }

// hide has nothing to do: Seatbelt lets no command at another's memory.
func hide() error { return nil }

// Busy reports whether anything is running.
func (*Runner) Busy() bool { return len(proc.Descendants()) > 0 }
