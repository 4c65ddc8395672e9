package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/pflag"

	"sbx/internal/fspath"
	"sbx/internal/keep"
	"sbx/internal/report"
	"sbx/internal/text"
	"sbx/profile"
)

// findKeepers returns all of the user's. One that does not answer is only mentioned.
func findKeepers(workspace string) ([]keep.Keeper, profile.Places, error) {
	places, err := profile.Locate(os.Environ(), "", workspace)
	if err != nil {
		return nil, places, err
	}
	keepers, err := keep.List(places)
	if _, fatal := errors.AsType[*profile.Error](err); fatal {
		return nil, places, err
	} else if err != nil {
		report.Line(os.Stderr, err.Error(), "")
	}
	return keepers, places, nil
}

// around returns those of the keepers whose workspace is dir, or else the nearest one above it.
func around(keepers []keep.Keeper, dir string) (found []keep.Keeper) {
	for _, k := range keepers {
		if !fspath.Within(dir, k.Workspace) {
			continue
		} else if len(found) > 0 && len(k.Workspace) > len(found[0].Workspace) { // they are in order
			found = nil
		}
		found = append(found, k)
	}
	return found
}

func where(keepers []keep.Keeper, has func(keep.Keeper) bool) []keep.Keeper {
	return slices.DeleteFunc(slices.Clone(keepers), func(k keep.Keeper) bool { return !has(k) })
}

func definePS(flags *pflag.FlagSet) func([]string) error {
	asJSON := flags.Bool("json", false, "print JSON")
	return func(args []string) error {
		if err := noArguments(args); err != nil {
			return err
		}
		keepers, places, err := findKeepers("")
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(append([]keep.Keeper{}, keepers...))
		case len(keepers) == 0:
			fmt.Println("No sandbox is being kept.")
		}
		for _, k := range keepers {
			fmt.Printf("%s in %s\n", text.Escape(k.Name), text.Escape(places.Tilde(k.Workspace)))
			for i, p := range k.Processes {
				if i > 0 && p.Compartment != k.Processes[i-1].Compartment {
					fmt.Println("  in another compartment:")
				}
				fmt.Printf("  %7d  %.200s\n", p.PID, text.Escape(strings.Join(p.Args, " ")))
			}
			for _, port := range k.Ports {
				if slices.Contains(k.Published, port) {
					fmt.Printf("     port  %d, published at 127.0.0.1:%[1]d\n", port)
				} else {
					fmt.Printf("     port  %d\n", port)
				}
			}
			if len(k.Processes) == 0 {
				fmt.Println("  nothing is running")
			}
		}
		return nil
	}
}

func defineStop(flags *pflag.FlagSet) func([]string) error {
	all := flags.Bool("all", false, "end every kept sandbox, of every workspace")
	var workspace string
	workspaceFlag(flags, &workspace)
	return func(names []string) error {
		if *all == (len(names) > 0) {
			return hinted(errors.New("name the sandboxes to stop, or give --all"), "`sbx ps` lists them")
		}
		keepers, places, err := findKeepers(workspace)
		if err != nil {
			return err
		}
		var chosen []keep.Keeper
		for _, name := range names {
			found := around(where(keepers, func(k keep.Keeper) bool { return k.Name == name }), places.Workspace)
			if len(found) == 0 {
				return hinted(fmt.Errorf("this workspace has no kept sandbox named %q", name), "`sbx ps` lists them, and --workspace names another workspace")
			}
			chosen = append(chosen, found...)
		}
		if *all {
			chosen = keepers
		}
		errs := make([]error, len(chosen))
		var stopping sync.WaitGroup
		for i := range chosen {
			stopping.Go(func() { errs[i] = chosen[i].Stop() })
		}
		stopping.Wait()
		return errors.Join(errs...)
	}
}

func definePublish(flags *pflag.FlagSet) func([]string) error {
	var workspace, name string
	flags.Func("keep", "the `name` of the sandbox (default: the one that listens on the port)", once(&name))
	workspaceFlag(flags, &workspace)
	return func(args []string) error {
		if len(args) != 1 {
			return hinted(errors.New("name one port"), "sbx publish 5173")
		}
		port, err := parsePort(args[0])
		if err != nil {
			return err
		}
		keepers, places, err := findKeepers(workspace)
		if err != nil {
			return err
		}
		keepers = around(where(keepers, func(k keep.Keeper) bool { return name == "" || k.Name == name }), places.Workspace)
		if listening := where(keepers, func(k keep.Keeper) bool { return slices.Contains(k.Ports, port) }); len(listening) > 0 {
			keepers = listening
		}
		if len(keepers) == 0 {
			return hinted(errors.New("this workspace has no such kept sandbox"), "run it in the project's directory; `sbx ps` lists them")
		} else if len(keepers) > 1 {
			return hinted(fmt.Errorf("%d of this workspace's sandboxes could be meant", len(keepers)), "name one with --keep; `sbx ps` lists them")
		}
		k := &keepers[0]
		if err := k.Publish(port); err != nil && k.SharesLoopback {
			return hinted(err, "the sandbox shares this machine's loopback: end the server that has the port, or use another")
		} else if err != nil {
			return hinted(err, "sbx publishes it once the host's port is free")
		} else if slices.Contains(k.Published, port) {
			fmt.Printf("Port %d of %s is at 127.0.0.1:%[1]d.\n", port, text.Escape(k.Name))
		} else if k.SharesLoopback {
			fmt.Printf("Commands that start in %s from now on may listen on port %d, which is 127.0.0.1:%[2]d here too.\n", text.Escape(k.Name), port)
		} else {
			fmt.Printf("Port %d of %s will be at 127.0.0.1:%[1]d once something listens there.\n", port, text.Escape(k.Name))
		}
		return nil
	}
}
