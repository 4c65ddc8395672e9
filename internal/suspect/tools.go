package suspect

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/profile"
)

// A tool needs files or a server that its command line does not name.
type tool struct {
	programs []string
	// needs are paths, in which a variable may stand.
	needs []string
	// sockets is a glob for its server's socket, in a directory that the command line names or else in one of socketDirs.
	sockets    string
	socketDirs []string
	// port is its server's usual one.
	port string
}

var tools = []tool{
	{
		programs: []string{"psql", "pg_isready", "pg_dump", "pg_restore", "createdb", "dropdb"},
		sockets:  ".s.PGSQL.*[0-9]", socketDirs: []string{"/var/run/postgresql", "/tmp"}, port: "5432",
	},
	{programs: []string{"mysql", "mariadb", "mysqldump", "mysqladmin"}, needs: []string{"/run/mysqld/mysqld.sock", "/tmp/mysql.sock"}, port: "3306"},
	{programs: []string{"redis-cli", "valkey-cli"}, port: "6379"},
	{programs: []string{"mongosh"}, port: "27017"},
	{programs: []string{"docker", "docker-compose"}, needs: []string{"$DOCKER_HOST", "/var/run/docker.sock", "$XDG_RUNTIME_DIR/docker.sock"}},
	{programs: []string{"aws"}, needs: []string{"~/.aws"}},
	{programs: []string{"az"}, needs: []string{"~/.azure"}},
	{programs: []string{"gcloud", "gsutil"}, needs: []string{"~/.config/gcloud"}},
	{programs: []string{"gh"}, needs: []string{"~/.config/gh/hosts.yml"}},
	{programs: []string{"vault"}, needs: []string{"~/.vault-token"}},
}

// wrappers run the program that follows them.
var wrappers = []string{"sh", "bash", "zsh", "dash", "eval", "exec", "env", "time", "command", "if", "then", "do", "while", "until", "!", "{"}

// toolsIn returns the tools that a line of shell code seems to run.
func toolsIn(line string) []tool {
	var programs []string
	for command := range strings.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune(";&|(`\n", r) }) {
		for word := range strings.FieldsSeq(command) {
			if name := filepath.Base(word); word[0] != '-' && !strings.Contains(word, "=") && !slices.Contains(wrappers, name) {
				programs = append(programs, name)
				break
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(tools), func(t tool) bool {
		return !slices.ContainsFunc(t.programs, func(name string) bool { return slices.Contains(programs, name) })
	})
}

// paths returns what the tool would have opened, given the words of its command line.
func (t tool) paths(policy *profile.Policy, env profile.Environ, words []string) (paths []string) {
	for _, need := range t.needs {
		if path := strings.TrimPrefix(os.Expand(need, env.Get), "unix://"); path != "" {
			paths = append(paths, path)
		}
	}
	if t.sockets == "" {
		return paths
	}
	dirs := append(slices.Clip(words), env.Get("PGHOST"))
	if env.Get("PGHOST") == "" && !slices.ContainsFunc(words, namesHost) {
		dirs = t.socketDirs
	}
	for _, dir := range dirs {
		if dir = strings.TrimPrefix(dir, "-h"); filepath.IsAbs(dir) && policy.CheckRead(dir).Allowed() {
			found, _ := filepath.Glob(filepath.Join(dir, t.sockets)) // a word holds no wildcard
			paths = append(paths, found...)
		}
	}
	return paths
}

// namesHost reports whether a word is a client's flag or key for its server, or part of a URL.
func namesHost(word string) bool {
	return strings.HasPrefix(word, "-h") || strings.HasPrefix(word, "//") || slices.Contains([]string{"--host", "host", "PGHOST"}, word)
}
