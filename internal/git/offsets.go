package git

import (
	"encoding/binary"
	"io"
)

// An index may say where its extensions start (EOIE), and where blocks of its entries do (IEOT), so that
// git can read them on several threads. Git takes its word, and would then find what a reading from the top does not.

// A start is where an entry begins. A block can begin there only if the entry's name owes nothing to the one before.
type start struct {
	at         uint32
	standsFree bool
}

// hasTrueOffsets reports whether those offsets, if there are any, agree with the starts of the entries and of the rest.
func hasTrueOffsets(rest *io.SectionReader, starts []start, hashSize int) bool {
	read := func(at int64) (name string, number int64) {
		var word [4]byte
		_, _ = rest.ReadAt(word[:], at) // what is missing names nothing
		return string(word[:]), int64(binary.BigEndian.Uint32(word[:]))
	}
	number := func(at int64) int64 { _, n := read(at); return n }
	_, begins, _ := rest.Outer()
	end, hasEOIE := rest.Size()-int64(hashSize), false
	for _, size := range []int{20, 32} { // of its own hash
		if size > hashSize {
			break
		} else if name, _ := read(end - int64(size) - 12); name == "EOIE" {
			if hasEOIE = true; number(end-int64(size)-4) != begins {
				return false
			}
		}
	}
	for at, count := int64(0), 0; hasEOIE && at+8 <= end; at, count = at+8+number(at+4), count+1 {
		if count > 100 { // git knows a dozen kinds
			return false
		} else if name, _ := read(at); name != "IEOT" {
			continue
		}
		next := int64(0)
		for block := at + 12; block+8 <= at+8+number(at+4); block += 8 {
			if next >= int64(len(starts)) || starts[next] != (start{uint32(number(block)), true}) || number(block+4) == 0 {
				return false
			}
			next += number(block + 4)
		}
		if next != int64(len(starts)) {
			return false
		}
	}
	return true
}
