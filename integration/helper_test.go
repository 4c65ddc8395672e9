package integration

import "fmt"

// helperArg makes the test binary, which is $HELPER in every test, run one of
// helpers. They make the calls that no ordinary tool does.
const helperArg = "helper"

var helpers = map[string]func(args []string) error{}

func runHelper(name string, args []string) error {
	if helpers[name] == nil {
		return fmt.Errorf("no helper %q", name)
	}
	return helpers[name](args)
}
