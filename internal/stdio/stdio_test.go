package stdio

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestInputThatFailsIsAnError(t *testing.T) {
	broken := errors.New("broken")
	for _, want := range []error{io.EOF, broken} {
		s, err := Open(io.MultiReader(strings.NewReader("half"), iotest.ErrReader(want)), nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(s.Files[0]); err != nil || string(got) != "half" {
			t.Errorf("the command read %q, %v", got, err)
		}
		if err := s.Close(); errors.Is(err, broken) != errors.Is(want, broken) || errors.Is(err, io.EOF) {
			t.Errorf("input that ends in %v: got %v", want, err)
		}
	}
}

func TestInputNeedNotBeRead(t *testing.T) {
	idle, w := io.Pipe()
	defer w.Close()
	for _, input := range []io.Reader{idle, strings.NewReader(strings.Repeat("x", 1<<20))} {
		s, err := Open(input, nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		s.Started()
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	}
}
