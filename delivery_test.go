package sbx_test

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"

	"sbx"
)

func TestWaitDeliversOrSaysSo(t *testing.T) {
	const size = 1000000
	for _, reads := range []bool{true, false} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		_, port, _ := net.SplitHostPort(l.Addr().String())
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		cmd := command(ctx, t, "bash -c 'head -c 1000000 /dev/zero >/dev/tcp/127.0.0.1/"+port+"'")
		cmd.Settings.AllowHosts = []string{"localhost:" + port}
		out, in := io.Pipe()
		cmd.Args[2], cmd.Stdout = cmd.Args[2]+"; echo", in
		got := make(chan int64, 1)
		go func() {
			_, _ = out.Read(make([]byte, 1)) // the command has sent it all
			if !reads {
				cancel()
			} else if c, err := l.Accept(); err == nil {
				defer c.Close()
				n, _ := io.Copy(io.Discard, c)
				got <- n
			}
		}()
		err = cmd.Run()
		if _, lost := errors.AsType[*sbx.UndeliveredError](err); lost == reads || reads && (err != nil || <-got != size) {
			t.Errorf("with a server that reads (%v): %v", reads, err)
		}
	}
}
