package sbx

import (
	"os"

	"sbx/internal/egress"
	"sbx/internal/environ"
	"sbx/internal/report"
)

// Where nothing redirects ssh, any program that imports this package can act as its ProxyCommand.
func init() {
	if len(os.Args) == 4 && os.Args[1] == environ.ConnectArg {
		if err := egress.Pipe(os.Getenv("HTTPS_PROXY"), os.Args[2], os.Args[3]); err != nil {
			report.Line(os.Stderr, err.Error(), "")
			os.Exit(1)
		}
		os.Exit(0)
	}
}
