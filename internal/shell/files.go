package shell

import (
	"slices"
	"strings"
)

// Files returns the paths that c names for reading and for writing, as far as
// its program is known. Redirections are not among them.
func (c *Command) Files() (reads, writes []Word) {
	if len(c.Words) == 0 {
		return nil, nil
	}
	args := c.Words[1:]
	switch name := c.Name(); {
	case OneOf(name, "head tail"):
		return Operands(args, "-n -c"), nil
	case OneOf(name, "cat tac nl wc diff cmp sort less more base64 xxd od strings source ."):
		return Operands(args, ""), nil
	case OneOf(name, "grep egrep fgrep rg"):
		files := Operands(args, "-e -m -A -B -C -g -t --glob --include --exclude --exclude-dir")
		if len(files) > 0 && !HasOption(Values(args), "-e -f") {
			files = files[1:]
		}
		return files, nil
	case name == "sed":
		files, inPlace, _ := parseSed(args)
		if inPlace {
			return files, files
		}
		return files, nil
	case name == "cp":
		files := Operands(args, "")
		if len(files) < 2 || HasOption(Values(args), "-t --target-directory") {
			return files, files
		}
		return files[:len(files)-1], append(arrivals(files), files[len(files)-1])
	case OneOf(name, "mv ln"):
		files := Operands(args, "")
		return nil, slices.Concat(files, arrivals(files))
	case OneOf(name, "tee touch mkdir rm rmdir chmod truncate"):
		return nil, Operands(args, "")
	}
	return nil, nil
}

// arrivals returns the paths that the other operands get if the last is a directory.
func arrivals(files []Word) (paths []Word) {
	for i := 0; i < len(files)-1; i++ {
		to := files[len(files)-1]
		to.Value += "/" + lastName(files[i].Value)
		to.Pattern += "/" + lastName(files[i].Pattern)
		to.Dynamic = to.Dynamic || files[i].Dynamic
		paths = append(paths, to)
	}
	return paths
}

func lastName(path string) string {
	path = strings.TrimRight(path, "/")
	return path[strings.LastIndexByte(path, '/')+1:]
}

// IsFileWork reports whether c does nothing but make, change, move or remove the paths that Files returns.
func (c *Command) IsFileWork() bool {
	if len(c.Words) == 0 || !OneOf(c.Words[0].Raw, "mkdir touch rm rmdir mv cp sed tee") {
		return false
	}
	if c.Name() == "sed" {
		_, _, plain := parseSed(c.Words[1:])
		return plain
	}
	// Other options take a path as their value, or make links.
	return !slices.ContainsFunc(c.Args(), func(arg string) bool {
		return strings.HasPrefix(arg, "-") && strings.Trim(arg[1:], "afinprRuv") != "" && !OneOf(arg, "-- --force --recursive --parents --verbose --append")
	})
}
