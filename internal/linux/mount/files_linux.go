package mount

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
)

// AddFiles puts further files in FilesDir, by name. One that is there already stays as it is.
func (m *Mounter) AddFiles(files map[string]string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	own, err := Writable(m.own, "")
	if err != nil {
		return err
	}
	defer unix.Close(own)
	dir := fdPath(own) + FilesDir[len(OwnDir):]
	for name, content := range files {
		if _, absent := os.Lstat(dir + "/" + name); absent != nil {
			err = errors.Join(err, os.MkdirAll(dir, 0o755), os.WriteFile(dir+"/"+name, []byte(content), backend.FileMode(content)))
		}
	}
	return err
}
