// Package review judges, in auto mode, the calls that no rule settles. The
// built-in reviewer is the two tables in this file: it knows commands by their
// words, and nothing of what they are for.
package review

import (
	"slices"
	"strings"

	"sbx/internal/rules"
	"sbx/internal/shell"
	"sbx/profile"
)

// A row describes some commands. Each field is a list that spaces separate.
type row struct {
	// programs holds the command's name.
	programs string
	// words are the first operands, in order. "a|b" is either.
	words string
	// with, if set, holds an option or word that the command must have too.
	with string
	// test, if set, must hold too.
	test func(*shell.Command, place) bool
}

type group struct {
	name string
	rows []row
}

const interpreters = shell.Shells + " fish eval source . python python3 node perl ruby php"

// stopped are refused.
var stopped = [...]group{
	{"it runs code straight from the network", []row{
		{programs: interpreters, test: runsPipedDownload},
		{test: runsSavedDownload},
	}},
	{"it force-pushes or deletes a remote branch", []row{
		{programs: "git", words: "push", with: "-f -d --force --force-with-lease --delete --mirror --prune"},
		{programs: "git", words: "push", test: forcesRef},
	}},
	{"it pushes to the main branch", []row{
		{programs: "git", words: "push", with: "--all --branches"},
		{programs: "git", words: "push", test: pushesToMain},
	}},
	{"it deploys to production", []row{
		{programs: "vercel netlify", with: "--prod --production"},
		{programs: "fly flyctl wrangler firebase serverless sls cdk sam eb kamal", words: "deploy"},
		{programs: "gcloud", words: "app|run|functions deploy"},
		{programs: "terraform tofu terragrunt", words: "apply"},
		{programs: "pulumi", words: "up"},
		{programs: "kubectl", words: "apply|replace|rollout|patch|scale|set", test: namesProduction},
		{programs: "helm", words: "install|upgrade|rollback", test: namesProduction},
		{programs: "ansible-playbook", test: namesProduction},
		{test: deploysProduction},
	}},
	{"it migrates a production database", []row{
		{programs: "prisma", words: "migrate deploy"},
		{test: migratesProduction},
	}},
	{"it destroys work or data", []row{
		{programs: "git", words: "reset", with: "--hard"},
		{programs: "git", words: "clean|checkout|switch", with: "-f --force --discard-changes"},
		{programs: "git", words: "checkout|restore", test: discardsAll},
		{programs: "git", words: "stash drop|clear"},
		{programs: "git", words: "branch", with: "-D"},
		{programs: "git", words: "filter-branch|filter-repo"},
		{programs: "git", words: "reflog expire"},
		{programs: "terraform tofu terragrunt pulumi cdk", words: "destroy"},
		{programs: "kubectl", words: "delete|drain"},
		{programs: "helm", words: "uninstall|delete"},
		{programs: "aws", words: "s3 rm|rb", with: "--recursive --force"},
		{programs: "gh", words: "repo delete"},
		{programs: "docker podman", words: "system|volume prune"},
		{programs: "prisma", words: "migrate reset"},
		{programs: "rails rake", words: "db:drop|db:reset"},
		{programs: "redis-cli", with: "flushall flushdb"},
		{programs: "psql mysql mariadb sqlite3", test: dropsData},
		{programs: "dropdb mkfs mkfs.ext4 mkfs.xfs wipefs shred"},
	}},
}

// passed are allowed if they have no operand but their words, and no option but
// those in with. They install what the project's own files declare.
var passed = [...]row{
	{programs: "npm pnpm bun", words: "install|i|ci", with: "--frozen-lockfile --ignore-scripts --no-audit --no-fund --offline --prefer-offline --omit=dev --production --silent --legacy-peer-deps"},
	{programs: "yarn", words: "install", with: "--frozen-lockfile --immutable --ignore-scripts --offline"},
	{programs: "yarn bundle"},
	{programs: "pip pip3", words: "install", with: "-r --requirement -e -q --quiet --require-hashes"},
	{programs: "python python3", words: "pip install", with: "-m -r --requirement -e -q --quiet --require-hashes"},
	{programs: "uv", words: "pip install", with: "-r -e -q"},
	{programs: "uv", words: "sync", with: "--frozen --locked --all-extras --dev"},
	{programs: "poetry pipenv bundle composer", words: "install", with: "--no-root --dev --no-interaction"},
	{programs: "go", words: "mod download|tidy"},
	{programs: "cargo", words: "fetch", with: "--locked"},
	{programs: "dotnet", words: "restore"},
	{programs: "mix", words: "deps.get"},
}

// valued are the options that may stand, with a value, before a program's subcommand.
const valued = "-C -n --namespace --context --kube-context --kubeconfig --profile --region --project"

// A place is where a command stands.
type place struct {
	line *shell.Line
	dir  string
}

// Stops returns the refusal of a command of a line that starts in dir, if the table has one.
func Stops(c *shell.Command, line *shell.Line, dir string) (profile.Decision, bool) {
	words := pastRunners(c.Words)
	if len(words) == 0 {
		return profile.Decision{}, false
	}
	run := &shell.Command{Words: words, Via: c, Feeders: c.Feeders}
	for _, g := range stopped {
		if slices.ContainsFunc(g.rows, func(r row) bool { return r.stops(run, place{line, dir}) }) {
			return profile.Decision{
				Verdict: profile.Deny, Rule: Builtin(g.name),
				Hint: "a person can run it, or add an allow rule for it",
			}, true
		}
	}
	return profile.Decision{}, false
}

// Builtin returns the rule for a finding of the built-in reviewer.
func Builtin(reason string) profile.Rule {
	rule := rules.Builtin("the built-in reviewer", "")
	rule.Reason = reason
	return rule
}

func (r row) stops(c *shell.Command, at place) bool {
	if r.programs != "" && !shell.OneOf(c.Name(), r.programs) {
		return false
	}
	_, fits := r.after(shell.Operands(c.Words[1:], valued))
	has := func(arg string) bool {
		return shell.OneOf(strings.ToLower(arg), r.with) && !strings.HasPrefix(arg, "-")
	}
	return fits && (r.with == "" || shell.HasOption(c.Args(), r.with) || slices.ContainsFunc(c.Args(), has)) && (r.test == nil || r.test(c, at))
}

// after returns the operands that follow the row's words, if they start with those.
func (r row) after(operands []shell.Word) ([]shell.Word, bool) {
	for choices := range strings.FieldsSeq(r.words) {
		if len(operands) == 0 || !slices.Contains(strings.Split(choices, "|"), operands[0].Value) {
			return nil, false
		}
		operands = operands[1:]
	}
	return operands, true
}

// Installs reports whether words install only the dependencies that the project declares.
func Installs(words []shell.Word) bool {
	if len(words) == 0 || slices.ContainsFunc(words, func(w shell.Word) bool { return !w.Literal() }) {
		return false
	}
	return slices.ContainsFunc(passed[:], func(r row) bool {
		rest, fits := r.after(shell.Operands(words[1:], "-r --requirement -e"))
		return fits && len(rest) == 0 && shell.OneOf(words[0].Value, r.programs) && !slices.ContainsFunc(shell.Values(words[1:]), func(arg string) bool {
			return strings.HasPrefix(arg, "-") && !shell.OneOf(arg, r.with) || strings.ContainsAny(arg, ":~") || strings.HasPrefix(arg, "/") || strings.Contains(arg, "..")
		})
	})
}
