package secrets

import "os"

func openWithoutLinks(string) (*os.File, error) { return nil, errNoCopies }
