package sbx_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"sbx"
)

func Example() {
	root, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(root)
	project := filepath.Join(root, "project")
	if err := os.Mkdir(project, 0o755); err != nil {
		log.Fatal(err)
	}

	cmd := sbx.Command("sh", "-c", `echo hello > inside && cat inside; touch "$HOME/outside" || echo refused`)
	cmd.Dir = project
	cmd.Env = []string{"HOME=" + root, "TMPDIR=" + root, "PATH=/usr/bin:/bin"}
	cmd.Settings.AllowHosts = []string{"example.com"}
	out, err := cmd.Output()
	fmt.Printf("%sexit status %d\n", out, sbx.ExitCode(err))
	// Output:
	// hello
	// refused
	// exit status 0
}
