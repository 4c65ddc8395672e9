package checkpoint

import "os"

// watchMappings does nothing: macOS cannot start writing a file out without waiting for the disk.
func watchMappings(*os.File) {}
