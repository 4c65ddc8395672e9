package sbx

import "errors"

var errNoBackEnd = errors.New("this version of sbx has no sandbox for macOS")

func isUnavailable(err error) bool { return errors.Is(err, errNoBackEnd) }

func (r *run) launch() error { return errNoBackEnd }
