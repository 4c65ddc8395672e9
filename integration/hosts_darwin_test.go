package integration

func prepareHost(string, string) error { return nil }
