package runner

import "errors"

const waitAll = 0

func limit(int, []int, int) error { return errors.ErrUnsupported }

func threadsBeside(int) int { return 0 }

// hide has nothing to do: the profile lets commands debug any process of their sandbox, so none is trusted.
func hide() error { return nil }
