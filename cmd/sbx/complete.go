package main

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"sbx/internal/permit"
	"sbx/profile"
)

// An offer is what may stand at the cursor.
type offer struct {
	// words may each be followed by a tab and a description.
	words []string
	files bool
	// program, if not 0, is the index in the line of a program that sbx is to run. The shell completes for that.
	program int
}

// print writes the kind of offer on one line, and any words on the next ones.
func (o offer) print() {
	switch {
	case o.program > 0:
		fmt.Println("program", o.program)
	case o.files:
		fmt.Println("files")
	default:
		fmt.Println(strings.Join(append([]string{"words"}, o.words...), "\n"))
	}
}

// complete takes the words between sbx's name and the one being typed.
func complete(before []string, typed string) offer {
	var names offer
	for _, c := range commands() {
		if len(before) > 0 && before[0] == c.name {
			return c.complete(before[1:], typed)
		}
		names.words = append(names.words, c.name+"\t"+c.summary)
	}
	switch strings.Join(before, " ") {
	case "":
		return offer{words: append(names.words, "help\tlist the commands, or a command's flags")}
	case "help":
		return names
	}
	return offer{}
}

func (c command) complete(before []string, typed string) offer {
	flags, _ := c.flagSet()
	err := flags.ParseAll(before, func(*pflag.Flag, string) error { return nil })
	if open, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		return flagValues(open.GetFlag(), "", typed)
	}
	args, dashed := flags.Args(), flags.ArgsLenAtDash() >= 0
	isFlag := strings.HasPrefix(typed, "-") && !dashed
	name, value, hasValue := strings.Cut(typed, "=")
	switch {
	case err != nil:
		return offer{}
	case strings.Contains(c.args, "-- CMD") && (len(args) > 0 || !isFlag):
		return offer{program: 2 + len(before) - len(args)}
	case isFlag && hasValue:
		return flagValues(flags.Lookup(strings.TrimPrefix(name, "--")), name+"=", value)
	case isFlag:
		var o offer
		for _, f := range c.flags() {
			o.words = append(o.words, "--"+f.name+"\t"+f.usage)
		}
		return o
	case strings.Contains(c.args, "-- PATH"):
		return offer{files: dashed}
	}
	return operands(c.args, args)
}

// flagValues offers a flag's values, each after the prefix.
func flagValues(f *pflag.Flag, prefix, typed string) offer {
	if f == nil {
		return offer{}
	}
	var values []string
	switch f.Name {
	case "preset":
		presets, _ := profile.Presets() // they are embedded
		for _, p := range presets {
			values = append(values, p.Name+"\t"+p.Description)
		}
	case "mode", "permission-mode":
		values = strings.Split(permit.Modes, ", ")
	case "scope", "setting-sources":
		values = []string{"user", "project", "local"}
	case "platform":
		values = []string{"linux", "macos"}
	case "format":
		values = []string{"text", "json", "junit"}
	default:
		kind, _ := pflag.UnquoteUsage(f)
		return offer{files: kind == "file" || kind == "path" || kind == "directory"}
	}
	prefix += typed[:strings.LastIndex(typed, ",")+1] // the earlier items of a list
	for i := range values {
		values[i] = prefix + values[i]
	}
	return offer{words: values}
}

// operands reads what follows args from a usage line, in which a|b are words
// to type, capitals stand for the user's own, and brackets hold what is optional.
func operands(usage string, args []string) (o offer) {
	for slot := range strings.FieldsSeq(strings.NewReplacer("[flags]", "", " | ", "|").Replace(usage)) {
		opens, closes := strings.HasPrefix(slot, "["), strings.HasSuffix(slot, "]")
		name := strings.Trim(slot, "[].")
		words, literal := strings.Split(name, "|"), name == strings.ToLower(name)
		switch {
		case len(args) == 0 || strings.HasSuffix(slot, "..."):
			if literal {
				o.words = append(o.words, words...)
			}
			o.files = slices.Contains([]string{"FILE", "DIR", "TARGET", "INPUT"}, name)
			if !opens || !closes {
				return o
			}
		case opens && !closes && args[0] != words[len(words)-1]:
			return o // the rest of the bracket belongs to its last word
		case !literal || slices.Contains(words, args[0]):
			args = args[1:]
		}
	}
	return o
}

// The scripts know nothing of sbx's commands. At each Tab they ask `sbx completion --words`.
//
//go:embed completions
var completionScripts embed.FS

func defineCompletion(flags *pflag.FlagSet) func([]string) error {
	asked := flags.Bool("words", false, "for the scripts: complete the last of the arguments")
	flags.Lookup("words").Hidden = true
	return func(args []string) error {
		if *asked && len(args) > 0 {
			complete(args[:len(args)-1], args[len(args)-1]).print()
			return nil
		}
		script, err := completionScripts.ReadFile("completions/sbx." + strings.Join(args, " "))
		if err != nil {
			return errors.New("name one shell: bash, zsh or fish")
		}
		name := filepath.Base(os.Args[0])
		if name[0] == '-' || strings.TrimLeft(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789_.+-") != "" {
			return fmt.Errorf("cannot complete a program named %q: use only letters, digits and _.+-", name)
		}
		fmt.Print(strings.ReplaceAll(string(script), "PROGRAM", name))
		return nil
	}
}

// A flagInfo is one flag as help shows it. value is "" for a switch.
type flagInfo struct{ name, short, value, usage string }

func (c command) flags() (all []flagInfo) {
	flags, _ := c.flagSet()
	flags.VisitAll(func(f *pflag.Flag) {
		if value, usage := pflag.UnquoteUsage(f); !f.Hidden {
			all = append(all, flagInfo{f.Name, f.Shorthand, value, usage})
		}
	})
	return all
}
