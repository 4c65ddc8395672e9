package git

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"sbx/internal/inputs"
)

// An Entry is one variable of a git configuration file. Section and Name are lower case.
type Entry struct {
	Section, Subsection, Name string
	Value                     string
	// HasSubsection tells [credential ""] from [credential].
	HasSubsection bool
}

// Key returns the variable's name as git prints it.
func (e Entry) Key() string {
	return e.prefix() + e.Name
}

// prefix is what e's header puts before its name.
func (e Entry) prefix() string {
	switch {
	case e.HasSubsection:
		return e.Section + "." + e.Subsection + "."
	case e.Section == "": // it comes before any header
		return ""
	}
	return e.Section + "."
}

// A Config is a file's variables, in order.
type Config []Entry

// Get returns the last value of key, or "".
func (c Config) Get(key string) string {
	for _, e := range slices.Backward(c) {
		if e.Key() == key {
			return e.Value
		}
	}
	return ""
}

// values returns every value of key, in order.
func (c Config) values(key string) []string {
	var values []string
	for _, e := range c {
		if e.Key() == key {
			values = append(values, e.Value)
		}
	}
	return values
}

// Bytes writes the variables back in git's syntax.
func (c Config) Bytes() []byte {
	var b bytes.Buffer
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	prefix := ""
	for _, e := range c {
		switch {
		case e.prefix() == prefix:
		case !e.HasSubsection:
			fmt.Fprintf(&b, "[%s]\n", e.Section)
		default:
			fmt.Fprintf(&b, "[%s \"%s\"]\n", e.Section, quote.Replace(e.Subsection))
		}
		prefix = e.prefix()
		fmt.Fprintf(&b, "\t%s = \"%s\"\n", e.Name, quote.Replace(e.Value))
	}
	return b.Bytes()
}

// ReadConfigIfAny is ReadConfig for a file that git would look at. Where there is
// nothing to obey, as in /dev/null or a directory, it returns no error.
func ReadConfigIfAny(path string) (Config, error) {
	config, err := ReadConfig(path)
	if err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return config, nil
	}
	if info, statErr := inputs.Stat(path); statErr == nil && (info.IsDir() || info.Mode()&fs.ModeCharDevice != 0) {
		return nil, nil
	}
	return config, err
}

// ReadConfig reads and parses a configuration file. It follows no include.
func ReadConfig(path string) (Config, error) {
	data, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	return ParseConfig(data)
}
