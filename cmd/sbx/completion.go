package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"sbx/internal/text"
)

func defineCompletion(*pflag.FlagSet) func([]string) error {
	return func(args []string) error {
		write := map[string]func(){"bash": bashCompletion, "zsh": zshCompletion, "fish": fishCompletion}[strings.Join(args, " ")]
		if write == nil {
			return errors.New("name one shell: bash, zsh or fish")
		}
		write()
		return nil
	}
}

// A flagInfo is one flag as help shows it. value is "" for a switch.
type flagInfo struct{ name, short, value, usage string }

func (c command) flags() (all []flagInfo) {
	flags := pflag.NewFlagSet(c.name, pflag.ContinueOnError)
	flags.SortFlags = false
	c.define(flags)
	flags.VisitAll(func(f *pflag.Flag) {
		if value, usage := pflag.UnquoteUsage(f); !f.Hidden {
			all = append(all, flagInfo{f.Name, f.Shorthand, value, usage})
		}
	})
	return all
}

func bashCompletion() {
	var names []string
	fmt.Println("_sbx() {\n\tlocal words=\n\tcase ${COMP_WORDS[COMP_CWORD]}:${COMP_WORDS[1]} in")
	for _, c := range commands() {
		names = append(names, c.name)
		var words []string
		for _, f := range c.flags() {
			words = append(words, "--"+f.name)
		}
		fmt.Printf("\t-*:%s) words=%s ;;\n", c.name, text.Quote(strings.Join(words, " ")))
	}
	fmt.Printf("\tesac\n\t[ \"$COMP_CWORD\" != 1 ] || words=%s\n", text.Quote(strings.Join(names, " ")))
	fmt.Println("\tCOMPREPLY=($(compgen -W \"$words\" -- \"${COMP_WORDS[COMP_CWORD]}\"))\n}\ncomplete -o default -F _sbx sbx")
}

func zshCompletion() {
	escape := strings.NewReplacer("[", `\[`, "]", `\]`, ":", `\:`).Replace
	fmt.Println("#compdef sbx\nif (( CURRENT == 2 )); then\n\tlocal -a subcommands=(")
	for _, c := range commands() {
		fmt.Printf("\t\t%s\n", text.Quote(c.name+":"+c.summary))
	}
	fmt.Println("\t)\n\t_describe command subcommands\n\treturn\nfi\nshift words\n(( CURRENT-- ))\ncase $words[1] in")
	for _, c := range commands() {
		fmt.Printf("%s) _arguments -S", c.name)
		for _, f := range c.flags() {
			spec := "*--" + f.name + "[" + escape(f.usage) + "]"
			if f.value != "" {
				spec += ":" + escape(f.value) + ":_files"
			}
			fmt.Printf(" \\\n\t%s", text.Quote(spec))
		}
		fmt.Println(" '*:argument:_files' ;;")
	}
	fmt.Println("esac")
}

func fishCompletion() {
	for _, c := range commands() {
		fmt.Printf("complete -c sbx -f -n __fish_use_subcommand -a %s -d %s\n", c.name, text.Quote(c.summary))
		for _, f := range c.flags() {
			takesValue := ""
			if f.value != "" {
				takesValue = " -r"
			}
			fmt.Printf("complete -c sbx -n '__fish_seen_subcommand_from %s' -l %s%s -d %s\n", c.name, f.name, takesValue, text.Quote(f.usage))
		}
	}
}
