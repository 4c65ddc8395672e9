package settings

import "sbx/internal/jsonfile"

// A Reviewer is the value of "reviewer".
type Reviewer struct {
	Command        []String         `json:"command" doc:"The program and its arguments. It reads one JSON request and prints one JSON answer."`
	TimeoutSeconds jsonfile.At[int] `json:"timeoutSeconds" max:"300" doc:"How long it may take before the call needs a person's yes. The default is 30."`
}
