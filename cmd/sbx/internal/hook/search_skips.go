package hook

import (
	"context"
	"errors"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"sbx/internal/fspath"
)

// skipper returns the function that reports whether the search, as it is, passes over a hidden path and all beneath it.
func (s *search) skipper() func(path string) bool {
	endings, listing := endingsOf(s.glob), sync.OnceValues(s.listing)
	isUnlisted := func(path string) bool {
		files, err := listing()
		return err == nil && !slices.ContainsFunc(files, func(file string) bool { return fspath.Within(file, strings.ToLower(path)) })
	}
	return func(path string) bool {
		if s.walkSkips != nil {
			reads := func(file string, e fs.DirEntry) bool { return !e.IsDir() && !s.walkSkips(s, file) }
			return !anyBeneath(path, reads) && (s.rg == "" || isUnlisted(path))
		}
		return s.takes != manyGlobs && endings != nil && !hasEnding(path, s.policy.Places.Workspace, endings) ||
			s.isRipgrep && s.ripgrepFlags != nil && isUnlisted(path)
	}
}

// listing asks ripgrep for the files that it would search. It alone knows how dotted names, each kind of ignore file and
// their exceptions add up. They are in lower case, as the disk may spell one otherwise than a rule does.
func (s *search) listing() (files []string, err error) {
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if safe, _ := s.policy.FindProgram(s.env, "rg"); safe != s.rg || s.env.Get("RIPGREP_CONFIG_PATH") != "" {
		return nil, errors.New("a command may have written ripgrep, or its configuration")
	}
	for _, root := range s.roots {
		args := append([]string{"--files", "--null"}, s.ripgrepFlags(root, s.policy.Places)...)
		if s.glob != "" {
			args = append(args, "--glob", s.glob)
		}
		cmd := exec.CommandContext(ctx, s.rg, append(args, "--", root)...)
		cmd.Dir, cmd.Env = s.policy.Places.Dir, s.env
		out, err := cmd.Output()
		if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != 1) { // 1 is for no file
			return nil, err
		}
		real := fspath.RealPath(root)
		for file := range strings.SplitSeq(string(out), "\x00") {
			files = append(files, strings.ToLower(filepath.Join(real, strings.TrimPrefix(file, root))))
		}
	}
	return files, nil
}

// ignoring returns ripgrep's flags for those of the named files that dir has.
func ignoring(dir string, names ...string) (flags []string) {
	for _, name := range names {
		if path := filepath.Join(dir, name); fspath.Exists(path) {
			flags = append(flags, "--ignore-file", path)
		}
	}
	return flags
}

// endingsOf returns how all that a glob matches must end, in any tool's dialect, or nil if that is not plain.
func endingsOf(glob string) (endings []string) {
	stem, choices := strings.ToLower(glob), ""
	if inner, braced := strings.CutSuffix(stem, "}"); braced {
		stem, choices, _ = strings.Cut(inner, "{")
	}
	isPlain := func(s, others string) bool {
		return !strings.ContainsFunc(s, func(r rune) bool {
			return (r < 'a' || r > 'z') && (r < '0' || r > '9') && !strings.ContainsRune("._-"+others, r)
		})
	}
	if !isPlain(stem, "*/") || !isPlain(choices, ",") {
		return nil
	}
	for choice := range strings.SplitSeq(choices, ",") {
		ending := stem[strings.LastIndexAny(stem, "*/")+1:] + choice
		if strings.Trim(ending, ".") == "" {
			return nil
		}
		endings = append(endings, ending)
	}
	return endings
}

// hasEnding reports whether a name on the way to path, or beneath it, may have one of the endings. To git, a directory's stands for all in it.
func hasEnding(path, workspace string, endings []string) bool {
	ends := func(name string) bool {
		return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(strings.ToLower(name), ending) })
	}
	return slices.ContainsFunc(strings.Split(strings.TrimPrefix(path, workspace+"/"), "/"), ends) ||
		anyBeneath(path, func(_ string, e fs.DirEntry) bool { return ends(e.Name()) })
}

// anyBeneath reports whether path or something beneath it may be such. It gives up on a large tree.
func anyBeneath(path string, is func(path string, e fs.DirEntry) bool) (found bool) {
	left := 2000
	_ = filepath.WalkDir(path, func(path string, e fs.DirEntry, err error) error { // found takes the error
		if left--; err != nil || left < 0 || is(path, e) {
			found = true
			return fs.SkipAll
		}
		return nil
	})
	return found
}
