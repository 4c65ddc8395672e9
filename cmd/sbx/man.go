package main

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

const manHead = `.TH SBX 1
.SH NAME
sbx \- run commands in an OS sandbox
.SH SYNOPSIS
.B sbx
.I command
.RI [ flags ]
.SH DESCRIPTION
A sandboxed command can write only to its workspace and its own temporary and
cache directories, cannot read credential stores, and reaches only the hosts
that are allowed. Claude Code's settings files, and sbx's own, change that.
.SH COMMANDS
`

const manTail = `.SH EXIT STATUS
.B sbx run
exits as the command did, or with 128 plus the number of the signal that ended it.
124 is a time-out, 125 a failure of sbx's, 126 a command that was refused or is
not executable, and 127 one that was not found.
.SH FILES
.TP
.IR .sbx.json ", " .claude/settings.json ", " .claude/settings.local.json
The project's settings.
.TP
.IR ~/.config/sbx/settings.json ", " ~/.claude/settings.json
The user's settings.
.TP
.I ~/.local/state/sbx
Trust records and checkpoints.
.TP
.I ~/.cache/sbx
Each workspace's private /tmp, tool caches and state.
.SH SEE ALSO
.BR bwrap (1)
`

func defineMan(*pflag.FlagSet) func([]string) error {
	return func(args []string) error {
		if err := noArguments(args); err != nil {
			return err
		}
		roff := strings.NewReplacer(`\`, `\e`, "-", `\-`).Replace
		fmt.Print(manHead)
		for _, c := range commands() {
			fmt.Printf(".SS sbx %s %s\nTo %s.\n", c.name, roff(c.args), roff(c.summary))
			for _, f := range c.flags() {
				names := "--" + f.name
				if f.short != "" {
					names = "-" + f.short + ", " + names
				}
				fmt.Printf(".TP\n\\fB%s\\fP \\fI%s\\fP\n\\&%s\n", roff(names), roff(f.value), roff(f.usage))
			}
		}
		fmt.Print(manTail)
		return nil
	}
}
