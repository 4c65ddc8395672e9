package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"text/tabwriter"

	"github.com/spf13/pflag"

	"sbx/internal/fspath"
	"sbx/internal/layer"
	"sbx/internal/progress"
	"sbx/internal/shelf"
	"sbx/internal/text"
	"sbx/profile"
)

func defineCache(flags *pflag.FlagSet) func([]string) error {
	workspace := flags.String("workspace", "", "the project `DIR` (default: the current directory)")
	all := flags.Bool("all", false, "show or clear every workspace's files")
	return func(args []string) error {
		places, err := profile.Locate(os.Environ(), "", *workspace)
		if err != nil {
			return err
		}
		// An old cache may be the only sign that a command could once write to its workspace.
		if err := places.CarryOver(); err != nil {
			return err
		}
		files := shelf.Of(places)
		chosen := []shelf.Workspace{{ID: places.WorkspaceID(), Path: places.Workspace}}
		if *all {
			if chosen, err = files.Workspaces(); err != nil {
				return err
			}
		}
		switch {
		case len(args) == 0 && *all:
			return listWorkspaces(files, chosen, places)
		case len(args) == 0:
			return listLayers(places)
		case len(args) == 1 && args[0] == "clear":
			return clearCaches(files, chosen)
		case len(args) == 1 && args[0] == "prune":
			cleared, err := files.Prune()
			for _, w := range cleared {
				fmt.Println("cleared", nameOf(w))
			}
			return err
		case len(args) == 2 && args[0] == "path":
			return printPrivatePath(places, args[1])
		}
		return hinted(errors.New("cache takes clear, prune, path PATH, or nothing"), "`sbx help cache` lists the flags")
	}
}

func nameOf(w shelf.Workspace) string {
	return text.Escape(cmp.Or(w.Path, "an unknown workspace, "+w.ID))
}

func listLayers(places profile.Places) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "IN THE SANDBOX\tSIZE\tON DISK")
	var total int64
	row := func(name, dir string) {
		if entries, _ := os.ReadDir(dir); len(entries) > 0 { // it may be absent
			size := shelf.Size(dir)
			total += size
			fmt.Fprintf(table, "%s\t%s\t%s\n", text.Escape(name), progress.Size(size), text.Escape(places.Tilde(dir)))
		}
	}
	dir := layer.DirOf(places)
	for _, path := range dir.Paths() {
		row(places.Tilde(path), dir.Of(path))
	}
	row("$TMPDIR", places.Temp)
	row("other caches", places.Cache)
	fmt.Fprintf(table, "total\t%s\n", progress.Size(total))
	return table.Flush()
}

func listWorkspaces(files shelf.Shelf, all []shelf.Workspace, places profile.Places) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WORKSPACE\tSIZE\tLAST USED")
	var total int64
	for _, w := range all {
		var size int64
		for _, dir := range files.Dirs(w.ID) {
			size += shelf.Size(dir)
		}
		total += size
		used := "unknown"
		if w.Path != "" {
			used, w.Path = w.Used.Format("2006-01-02 15:04"), places.Tilde(w.Path)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", nameOf(w), progress.Size(size), used)
	}
	fmt.Fprintf(table, "total\t%s\n", progress.Size(total))
	return table.Flush()
}

func clearCaches(files shelf.Shelf, chosen []shelf.Workspace) error {
	var errs []error
	for _, w := range chosen {
		if err := files.Clear(w.ID); err != nil {
			errs = append(errs, fmt.Errorf("cannot clear the files of %s: %w", nameOf(w), err))
		} else {
			fmt.Println("cleared", nameOf(w))
		}
	}
	err := errors.Join(errs...)
	if errors.Is(err, shelf.ErrInUse) {
		return hinted(err, "wait for its commands to end, and end its kept sandboxes with `sbx stop`")
	}
	return err
}

// printPrivatePath prints where a file is that a command has left at path.
func printPrivatePath(places profile.Places, path string) error {
	path = fspath.Absolute(places.Dir, fspath.ExpandHome(path, places.Home))
	path = filepath.Join(fspath.RealPath(filepath.Dir(path)), filepath.Base(path))
	own, err := layer.DirOf(places).Find(path)
	if errors.Is(err, layer.ErrLink) {
		return hinted(err, "it could lead to any file of yours: read it inside, with `sbx run cat`")
	} else if err != nil {
		return hinted(err, "`sbx cache` lists its private directories")
	}
	fmt.Println(own)
	return nil
}
