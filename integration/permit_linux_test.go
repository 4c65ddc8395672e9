package integration

import "testing"

func TestPermissionModeAsksOnTheTerminal(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.console()
	const question = "? [y/N] "
	c.enter("echo y | sbx run --permission-mode default -- touch refused; echo status=$?").expect(question)
	c.send("n\r").expect("status=126")
	c.expect(prompt)
	c.enter("echo piped | sbx run --permission-mode default -c 'cat > agreed'; echo status=$?").expect("run `cat > agreed`" + question)
	c.send("y\r").expect("status=0")
	if w.exists("refused") || w.read("agreed") != "piped\n" {
		t.Errorf("the project holds %s", w.list("."))
	}
}
