package main

import (
	"net/url"
	"os"

	"sbx/internal/enclosing"
	"sbx/seatbelt"
)

// outerSandbox returns the sandbox that this process seems to run in, or nil.
func outerSandbox() *enclosing.Sandbox {
	proxy, err := url.Parse(os.Getenv("HTTP_PROXY"))
	if os.Getenv("SBX") != "1" || err != nil || proxy.Hostname() != "127.0.0.1" {
		return nil
	}
	return &enclosing.Sandbox{Proxy: proxy, Certain: seatbelt.IsConfined()}
}
