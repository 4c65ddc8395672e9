package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"sbx/cmd/sbx/internal/allow"
	"sbx/internal/terminal"
	"sbx/internal/text"
)

func allowCommand() command {
	return command{"allow", "[flags] [" + strings.Join(allow.Kinds(), "|") + "] [TARGET]", "open what was refused, for this workspace", defineAllow}
}

func defineAllow(flags *pflag.FlagSet) func([]string) error {
	finish := allow.Define(flags)
	return func(args []string) error {
		r, err := finish(args)
		if err != nil {
			return err
		} else if os.Getenv("SBX") == "1" {
			return allow.ErrInside
		}
		r.Env = os.Environ()
		if r.Approved != "" {
			return r.Redeem(r.Approved, os.Stdout)
		} else if r.Kind == "" && !r.List {
			return pickAllow(r)
		}
		return confirmAllow(r)
	}
}

func confirmAllow(r *allow.Request) error {
	p, err := r.Propose()
	switch {
	case err != nil:
		return err
	case len(p.Summary) == 0 || p.Tightens:
	case r.Yes:
		fmt.Println(p.Text())
	default:
		// On the terminal with the question, wherever the output goes.
		if yes, err := terminal.Confirm(p.Text() + "\nAllow it? [y/N] "); err != nil {
			fmt.Println(p.Text())
			return hinted(errors.New("nothing was allowed: there is no terminal to ask on"), "a person runs it in a terminal, or adds --yes")
		} else if !yes {
			fmt.Println("Nothing was allowed.")
			return exitStatus(1)
		}
	}
	return p.Do(os.Stdout)
}

// pickAllow offers what waits for a yes. With no terminal it only lists it.
func pickAllow(r *allow.Request) error {
	choices, err := r.Choices()
	if err != nil {
		return err
	} else if len(choices) == 0 {
		return confirmAllow(r)
	}
	menu := "Waiting for a yes:\n"
	for i, c := range choices {
		menu += fmt.Sprintf("%3d  %s\n", i+1, text.Escape(strings.TrimPrefix(c.String(), "sbx allow ")))
	}
	line, err := terminal.Prompt(menu + "Which? Type numbers, or nothing to leave: ")
	if err != nil {
		return confirmAllow(r)
	}
	var picked []*allow.Request
	for word := range strings.FieldsSeq(strings.ReplaceAll(line, ",", " ")) {
		n, err := strconv.Atoi(word)
		if err != nil || n < 1 || n > len(choices) {
			return fmt.Errorf("nothing was allowed: %.20q is not a number from 1 to %d", word, len(choices))
		}
		picked = append(picked, &choices[n-1].Request)
	}
	for _, r := range picked {
		if err := confirmAllow(r); err != nil && !errors.Is(err, exitStatus(1)) {
			return err
		}
	}
	return nil
}
