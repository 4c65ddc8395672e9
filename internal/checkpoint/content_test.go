package checkpoint

import (
	"bytes"
	"crypto/sha256"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

// A hash depends on all of the content, and not on where the file system has put holes.
func TestPourWithHoles(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	dir := t.TempDir()
	create := func(name string) *os.File {
		f, err := os.Create(filepath.Join(dir, name))
		must(t, err)
		return f
	}
	contents := map[Hash][sha256.Size]byte{}
	for range 200 {
		content := make([]byte, random.IntN(4)*50*blockSize+random.IntN(3)*blockSize+random.IntN(2)*7)
		sparse, copied := create("sparse"), create("copied")
		must(t, sparse.Truncate(int64(len(content))))
		for range min(len(content), random.IntN(4)) {
			at := random.IntN(len(content))
			content[at] = byte(random.IntN(2))
			_, err := sparse.WriteAt(content[at:at+1], int64(at))
			must(t, err)
		}
		w := fileWriter{file: copied}
		h, n, err := pour(w.write, sparse, int64(len(content)))
		must(t, err)
		must(t, w.finish(n))
		dense, _, err := pour(discard, bytes.NewReader(content), int64(len(content)))
		must(t, err)
		if got, _ := os.ReadFile(copied.Name()); h != dense || !bytes.Equal(got, content) {
			t.Fatalf("%d bytes: the hashes are %v and %v, and the copy has %d", len(content), h, dense, len(got))
		}
		if other, seen := contents[h]; seen && other != sha256.Sum256(content) {
			t.Fatalf("two contents have the hash %v", h)
		}
		contents[h] = sha256.Sum256(content)
		sparse.Close()
		copied.Close()
	}
}
