package checkpoint

import (
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
)

// ErrDamaged is the error for something in the store that is missing, or is not what was written.
var ErrDamaged = errors.New("its copy in the store is damaged")

func (s *Store) objectPath(h Hash) string {
	name := h.String()
	return s.path(objectsDir + "/" + name[:2] + "/" + name[2:])
}

// pourObject gives an object to a sink, and returns its size and the hash that
// this format gives it. Only at the end is it known to be sound.
func (s *Store) pourObject(to sink, name Hash) (h Hash, size int64, err error) {
	f, err := os.Open(s.objectPath(name))
	if errors.Is(err, fs.ErrNotExist) {
		return h, 0, ErrDamaged
	} else if err != nil {
		return h, 0, err
	}
	defer f.Close()
	if size, err = f.Seek(0, io.SeekEnd); err != nil {
		return h, 0, err
	}
	if h, size, err = pour(to, f, size); err != nil || h == name {
		return h, size, err
	}
	// Format 1 named everything by its SHA-256, holes and all.
	plain := sha256.New()
	if _, err = io.Copy(plain, io.NewSectionReader(f, 0, size)); err == nil && Hash(plain.Sum(nil)) != name {
		err = ErrDamaged
	}
	return h, size, err
}

// checkObject makes sure that the store has a sound copy.
func (s *Store) checkObject(h Hash) error {
	_, _, err := s.pourObject(discard, h)
	return err
}

// object returns a small object that a checkpoint refers to.
func (s *Store) object(h Hash) ([]byte, error) {
	var data []byte
	padTo := func(size int64) { data = append(data, make([]byte, size-int64(len(data)))...) }
	_, size, err := s.pourObject(func(run []byte, offset int64) error {
		padTo(offset)
		data = append(data, run...)
		return nil
	}, h)
	if err == nil {
		padTo(size)
	} else if errors.Is(err, ErrDamaged) {
		s.distrustCache()
	}
	return data, err
}

func (s *Store) listing(h Hash) ([]Entry, error) {
	data, err := s.object(h)
	if err != nil {
		return nil, err
	}
	entries, ok := parseListing(data)
	if !ok {
		return nil, ErrDamaged
	}
	return entries, nil
}
