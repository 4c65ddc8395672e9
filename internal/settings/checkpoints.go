package settings

import "sbx/internal/jsonfile"

// Checkpoints is the value of "checkpoints".
type Checkpoints struct {
	BeforeRun  Bool             `json:"beforeRun" doc:"Record the workspace before every command. A repository cannot turn it off."`
	LeaveOut   []String         `json:"leaveOut" doc:"Further rebuildable folders that are neither recorded nor restored: a name at any depth, or a path from the workspace."`
	Keep       []String         `json:"keep" doc:"Folders to record although leaveOut or the built-in list names them."`
	MaxAgeDays jsonfile.At[int] `json:"maxAgeDays" max:"36500" doc:"How many days a checkpoint is kept. Not read from a repository."`
	MaxSizeMB  jsonfile.At[int] `json:"maxSizeMB" max:"100000000" doc:"How many MiB one workspace's checkpoints may take. Not read from a repository."`
}
