package held

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"sbx/internal/fspath"
	"sbx/internal/git"
)

// ExcludeFile returns the list by which git can be told to ignore a file, and the file's path from its checkout. It may be "".
func ExcludeFile(path string) (list, rel string) {
	repo, _ := git.Find(fspath.Parent(path))
	if list = filepath.Join(repo.CommonDir, "info", "exclude"); repo.GitDir == "" || isInGitDir(path) || strings.Contains(path, "\n") || (fspath.Resolver{}).Kind(list) != fspath.File {
		return "", ""
	}
	return list, strings.TrimPrefix(path[len(repo.Root):], "/")
}

// KeepList stores a version of such a list, and returns where it is, from the store. Call it without the Lock.
func (s Store) KeepList(data []byte) (name string, _ error) {
	name, now := fmt.Sprintf("lists/%x", sha256.Sum256(data)), time.Now()
	if os.Chtimes(s.path(name), now, now) == nil {
		return name, nil
	}
	unlock, err := s.Lock()
	if err != nil {
		return "", err
	}
	defer unlock()
	if fspath.Exists(s.path(name)) { // another sandbox has just stored it
		return name, nil
	}
	s.expire("lists")
	return name, writeWhole(s.path(name), data)
}
