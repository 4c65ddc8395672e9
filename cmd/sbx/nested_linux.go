package main

import (
	"net/url"

	"sbx/internal/backend"
	"sbx/internal/enclosing"
	"sbx/internal/linux/mount"
)

// outerSandbox returns the sandbox that this process runs in, or nil. No command can make or remove the mark, which is in /dev.
func outerSandbox() *enclosing.Sandbox {
	if !mount.IsInside() {
		return nil
	}
	return &enclosing.Sandbox{Proxy: &url.URL{Host: backend.Loopback(backend.ProxyPort).String()}, Certain: true}
}
