package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"os"

	"sbx/netproxy"
	"sbx/netproxy/hostport"
)

// Pipe joins standard input and output to host and port, by way of the HTTP
// proxy at proxyURL. It is ssh's ProxyCommand where nothing redirects ssh.
func Pipe(proxyURL, host, port string) error {
	target, err := hostport.Parse(net.JoinHostPort(host, port), 0)
	if err != nil {
		return err
	}
	proxy, err := url.Parse(proxyURL)
	if err != nil || proxy.Host == "" {
		return errors.New("$HTTPS_PROXY does not name a proxy")
	}
	conn, err := net.Dial("tcp", proxy.Host)
	if err != nil {
		return err
	}
	defer conn.Close()
	tunnel, err := netproxy.Connect(context.Background(), conn, target, proxy.User)
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(tunnel, os.Stdin) // a failure shows in the other direction
		_ = tunnel.CloseWrite()
	}()
	_, err = io.Copy(os.Stdout, tunnel)
	return err
}
