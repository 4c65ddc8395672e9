package suspect

import (
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// maxOutput is how much of a command's last output is looked at.
const maxOutput = 64 << 10

// An Output is what a command has said on its standard error.
type Output struct {
	// file is nil unless that is one, as Claude Code's is.
	file  *os.File
	start int64
	// Heard is the last of it, where it has gone to a pipe or a terminal.
	Heard string
}

// A Tail keeps the last of what is written to it.
type Tail struct {
	mu   sync.Mutex
	data []byte
}

func (t *Tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.data) > 4*maxOutput {
		t.data = append(t.data[:0], t.data[len(t.data)-maxOutput:]...)
	}
	t.data = append(t.data, data...)
	return len(data), nil
}

func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.data[max(0, len(t.data)-maxOutput):])
}

// Follow comes before the command starts.
func Follow(stderr *os.File) Output {
	info, err := stderr.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return Output{}
	}
	file, _ := os.Open("/dev/fd/" + strconv.Itoa(int(stderr.Fd()))) // it is open only for writing; with no file, there is no output
	return Output{file: file, start: info.Size()}
}

// Close does nothing if there is no file.
func (o Output) Close() { _ = o.file.Close() }

// end returns the last of what has been written since [Follow].
func (o Output) end() string {
	info, err := o.file.Stat()
	if err != nil {
		return o.Heard
	}
	data, _ := io.ReadAll(io.NewSectionReader(o.file, max(o.start, info.Size()-maxOutput), maxOutput)) // a part will do
	return string(data)
}

// complaints returns the lines of output that hold one of the signs, the last one first, and without their colours.
func complaints(output string, signs ...string) string {
	var lines []string
	for line := range strings.Lines(output) {
		lower := strings.ToLower(line)
		if slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(lower, sign) }) {
			lines = append(lines, withoutColours(line))
		}
	}
	slices.Reverse(lines)
	return strings.Join(lines, "\n")
}

func withoutColours(line string) string {
	parts := strings.Split(line, "\x1b[")
	for i, part := range parts[1:] {
		parts[i+1] = strings.TrimPrefix(strings.TrimLeft(part, "0123456789;"), "m")
	}
	return strings.Join(parts, "")
}
