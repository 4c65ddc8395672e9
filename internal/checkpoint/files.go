package checkpoint

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A durability says whether a file must outlast a loss of power.
type durability bool

const (
	durable durability = true
	// expendable is for what can be worked out again.
	expendable durability = false
)

// replace writes a file in one step.
func (s *Store) replace(path string, data []byte, d durability) error {
	f, err := os.CreateTemp(s.path(tempDir), "")
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil && d == durable {
		err = unix.Fsync(int(f.Fd()))
	}
	return install(f, path, err)
}

// install closes a temporary file and renames it, or removes it if anything has failed.
func install(f *os.File, path string, err error) error {
	if err = errors.Join(err, f.Close()); err == nil {
		err = unix.Rename(f.Name(), path)
		if errors.Is(err, fs.ErrNotExist) {
			if err = os.MkdirAll(filepath.Dir(path), 0o700); err == nil {
				err = unix.Rename(f.Name(), path)
			}
		}
	}
	if err != nil {
		os.Remove(f.Name())
	}
	return err
}

func saveJSON[T any](s *Store, name string, value T, d durability) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return s.replace(s.path(name), append(data, '\n'), d)
}

func loadJSON[T any](s *Store, name string) (value T, err error) {
	data, err := os.ReadFile(s.path(name))
	if err == nil && json.Unmarshal(data, &value) != nil {
		err = ErrDamaged
	}
	return value, err
}

// clearTemp removes what a killed sbx was writing. What it cannot remove is only in the way of free space.
func (s *Store) clearTemp() {
	entries, _ := os.ReadDir(s.path(tempDir))
	for _, e := range entries {
		os.Remove(s.path(tempDir + "/" + e.Name()))
	}
}
