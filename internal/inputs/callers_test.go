package inputs

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// remembered are the packages whose code runs when a policy is loaded, or its layers and variables are worked out.
var remembered = []string{
	"profile", "internal/environ", "internal/fspath", "internal/fsplan", "internal/git", "internal/jsonfile",
	"internal/layer", "internal/listing", "internal/rules", "internal/settings", "internal/sshconfig", "internal/wellknown",
}

// exempt are the files and functions of those on which no such result depends.
var exempt = []string{
	// They run for other commands than a run, or on its results.
	"profile/remarks.go", "profile/revoked.go", "profile/suggest.go", "profile/template.go", "internal/jsonfile/edit.go",
	"internal/environ/links.go", "internal/environ/environ.go:LookPath", "internal/fspath/folding_linux.go", "internal/fspath/identity_linux.go",
	"internal/git/batches.go", "internal/git/loosewatch_linux.go", "internal/git/packs.go", "internal/git/unfinished.go", "internal/git/refresh.go",
	"internal/fspath/paths.go:CouldWrite",
	// Its callers take the note.
	"internal/fspath/list.go:OpenUnnoted", "internal/listing/stamp.go", "internal/listing/tree.go:read",
	// Its marks only say what is worth waiting for.
	"profile/rewritten.go",
	// They only save work.
	"internal/listing/record.go", "internal/listing/share_linux.go", "internal/listing/watcher_linux.go",
}

var looksAtFiles = regexp.MustCompile(`^((os|syscall|unix)\.(Open\w*|Read(File|Dir|link\w*)|L?[sS]tat(x|fs)?|Fstatat|F?[aA]ccess(at2?)?|L?[gG]etxattr|Getwd|DirFS)|` +
	`filepath\.(Abs|EvalSymlinks|Glob|Walk\w*)|nofollow\.Open(Path|Dir)|fspath\.OpenUnnoted|exec\.(Command\w*|LookPath)|user\.(Lookup\w*|Current))$`)

// A look that takes no note would let a kept sandbox run a command under a policy that is out of date.
func TestEveryLookIsNoted(t *testing.T) {
	for _, dir := range remembered {
		paths, _ := filepath.Glob("../../" + dir + "/*.go")
		if len(paths) == 0 {
			t.Errorf("there is no package %s", dir)
		}
		for _, path := range paths {
			name := strings.TrimPrefix(path, "../../")
			if strings.HasSuffix(name, "_test.go") || strings.HasSuffix(name, "_darwin.go") || slices.Contains(exempt, name) {
				continue
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
			if err != nil {
				t.Fatal(err)
			}
			for _, decl := range file.Decls {
				if f, ok := decl.(*ast.FuncDecl); ok && slices.Contains(exempt, name+":"+f.Name.Name) {
					continue
				}
				noted := false
				ast.Inspect(decl, func(n ast.Node) bool {
					if selector, ok := n.(*ast.SelectorExpr); ok {
						call := types.ExprString(selector)
						if noted = noted || call == "inputs.Note" || call == "inputs.Unwatchable"; !noted && looksAtFiles.MatchString(call) {
							t.Errorf("%s uses %s: use package inputs, or call inputs.Note first", name, call)
						}
					}
					return true
				})
			}
		}
	}
}
