package wellknown

// Paths here are relative to the home directory.

// Stores hold secrets and nothing that a build needs, so they are hidden whole. Where a tool has a directory
// to itself, that is listed and not the file in it: hiding one file costs a start a mount for each of its neighbours.
//
// These always have a rule, which costs every start a little. They are the ones that lie in a directory which must
// stay in sight if it first appears during a run, such as a tool's cache, and the commonest. List others in [RarerStores].
var Stores = []string{
	".aws", ".azure", ".config/gcloud", ".gnupg", ".kube", ".netrc", ".git-credentials", ".config/git/credentials", ".docker/config.json",
	".terraform.d/credentials.tfrc.json", ".m2/settings-security.xml", ".gem/credentials", ".local/share/gem/credentials", ".pub-cache/credentials.json",
	".stack/upload/credentials.json", ".cache/huggingface/stored_tokens", ".claude.json", ".codex/auth.json", ".gemini/oauth_creds.json", ".gemini/.env",
	".cursor/auth.json", ".local/state/nvim/shada", ".local/state/python_history", ".local/state/goose/logs",
}

// RarerStores cost nothing while their entry in ~, ~/.config or ~/.local/share is absent. If that appears, it is kept out of running sandboxes whole.
var RarerStores = []string{
	// Clouds and infrastructure
	".gsutil", ".boto", ".s3cfg", ".okta", ".oci", ".aliyun", ".bluemix", ".talos", ".config/argocd", ".config/doctl", ".config/hcloud",
	".config/linode-cli", ".config/scw", ".config/openstack", ".config/rclone", ".cloudflared", ".doppler", ".railway", ".config/netlify/config.json",
	".local/share/com.vercel.cli/auth.json", ".config/.wrangler/config", ".fly/config.yml", ".config/stripe", ".config/ngrok", ".databrickscfg",
	".snowflake", ".kaggle", ".pulumi/credentials.json", ".terraformrc", ".vault-token", ".sentryclirc", ".mc/config.json",
	".config/configstore/firebase-tools.json", ".minikube", ".cf/config.json", ".snowsql", ".supabase/access-token",
	// Forges and registries. The files that a tool cannot do without are among the [MixedFiles].
	".config/hub", ".config/containers/auth.json", ".config/dart/pub-credentials.json", ".lein/credentials.clj",
	// Keyrings and password managers
	".password-store", ".config/sops", ".config/age", ".config/keepassxc", ".config/op", ".op", ".config/1Password", ".config/Bitwarden", ".config/Bitwarden CLI",
	".local/share/gopass", ".local/share/jupyter/runtime", ".local/share/python_keyring", ".secrets", ".authinfo", ".pki/nssdb/key4.db",
	// Databases
	".pgpass", ".pg_service.conf", ".my.cnf", ".mylogin.cnf", ".mongodb", ".dbt",
	// Histories
	".bash_history", ".zsh_history", ".zhistory", ".histfile", ".history", ".sh_history", ".local/share/fish/fish_history", ".local/share/atuin",
	".python_history", ".node_repl_history", ".irb_history", ".pry_history", ".Rhistory", ".psql_history", ".mysql_history", ".mariadb_history",
	".sqlite_history", ".rediscli_history", ".dbshell", ".ipython/profile_default/history.sqlite", ".lesshst", ".viminfo",
	".duckdb_history", ".config/pgcli/history", ".config/nushell/history.txt", ".local/share/powershell/PSReadLine",
	".local/share/nvim/shada", ".php_history", ".config/psysh/psysh_history", ".clickhouse-client-history", ".ghc/ghci_history",
	".julia/logs/repl_history.jl", ".config/nushell/history.sqlite3", ".config/nushell/history.sqlite3-wal",
	// Wallets
	".bitcoin", ".electrum", ".ethereum", ".foundry/keystores", ".config/solana",
	// Agents' sign-ins, and what they remember of every project
	".claude.json.backup", ".codex/sessions", ".codex/archived_sessions", ".codex/history.jsonl", ".codex/log", ".codex/shell_snapshots",
	".gemini/mcp-oauth-tokens.json", ".config/cursor/auth.json", ".cursor/chats", ".local/share/opencode/auth.json", ".local/share/opencode/storage",
	".local/share/opencode/opencode.db", ".local/share/opencode/opencode.db-wal", ".config/github-copilot", ".copilot/config.json", ".copilot/session-state",
	".copilot/session-store.db", ".copilot/session-store.db-wal", ".pi/agent/auth.json", ".pi/agent/sessions", ".cline/data", ".qwen/oauth_creds.json",
	".qwen/.env", ".local/share/amp", ".local/share/crush", ".config/goose/secrets.yaml", ".local/share/kiro-cli",
	".local/share/goose/sessions", ".continue/sessions",
}

// ClaudeStores are relative to Claude Code's directory, which a variable can move.
var ClaudeStores = []string{".credentials.json", ".claude.json", "backups", "history.jsonl", "file-history", "paste-cache", "debug", "ide", "session-env", "plans", Snapshots}

// LinuxStores are the further [RarerStores] there.
var LinuxStores = []string{
	".local/share/keyrings", ".local/share/kwalletd", ".local/share/DBeaverData", ".config/Ledger Live", ".config/Exodus",
	".mozilla", ".config/mozilla", ".librewolf", ".zen", ".thunderbird", ".config/BraveSoftware", ".config/microsoft-edge", ".config/vivaldi", ".config/opera",
	".config/google-chrome-beta", ".config/Slack", ".config/discord", ".config/Signal", "snap/firefox", "snap/chromium", ".var/app",
	".config/Code" + editorState, ".config/Code - Insiders" + editorState, ".config/Code - OSS" + editorState, ".config/VSCodium" + editorState,
	".config/Cursor" + editorState, ".config/Windsurf" + editorState, ".vscode-server/data" + editorState, ".cursor-server/data" + editorState,
	".config/Code" + editorHistory, ".config/Cursor" + editorHistory, ".vscode-server/data" + editorHistory,
	".config/Code" + EditorProjects, ".config/Cursor" + EditorProjects, ".vscode-server/data" + EditorProjects,
}

// These are where VS Code and its forks keep their own and their extensions' sign-ins and chats, a copy of every file that is saved, and each project's chats.
const (
	editorState    = "/User/globalStorage"
	editorHistory  = "/User/History"
	EditorProjects = "/User/workspaceStorage"
)

// BrowserCaches are relative to ~/.cache, and hold the pages that the user has seen while signed in.
var BrowserCaches = []string{
	"google-chrome", "google-chrome-beta", "chromium", "BraveSoftware", "microsoft-edge", "vivaldi", "opera", "mozilla", "librewolf", "zen", "thunderbird",
}

// CrashingBrowsers are stores too, but a headless browser does not start without "Crash Reports" in there.
var CrashingBrowsers = []string{".config/google-chrome", ".config/chromium"}

// MacStores are the further ones on macOS, where the back end closes the Keychain itself.
var MacStores = []string{
	".zsh_sessions", ".bash_sessions", "Library/Cookies", "Library/Safari", "Library/Containers/com.apple.Safari", "Library/Thunderbird", "Library/DBeaverData",
	"Library/Group Containers/2BUA8C4S2C.com.1password", "Library/Preferences/netlify/config.json", "Library/Preferences/.wrangler/config", "Library/Ethereum",
	macSupport + "Google/Chrome", macSupport + "Chromium", macSupport + "Firefox", macSupport + "BraveSoftware", macSupport + "Microsoft Edge",
	macSupport + "Arc", macSupport + "Vivaldi", macSupport + "Bitwarden", macSupport + "Bitwarden CLI", macSupport + "Slack", macSupport + "discord",
	macSupport + "Signal", macSupport + "doctl", macSupport + "com.vercel.cli/auth.json", macSupport + "sops", macSupport + "Bitcoin",
	macSupport + "Ledger Live", macSupport + "Exodus",
	macSupport + "Code" + editorState, macSupport + "Code - Insiders" + editorState, macSupport + "VSCodium" + editorState, macSupport + "Cursor" + editorState,
	macSupport + "Windsurf" + editorState, "Library/Caches/Google/Chrome", "Library/Caches/Chromium", "Library/Caches/Firefox", "Library/Caches/BraveSoftware",
	"Library/Caches/Microsoft Edge", "Library/Caches/com.apple.Safari",
	macSupport + "Code" + editorHistory, macSupport + "Cursor" + editorHistory, macSupport + "Code" + EditorProjects, macSupport + "Cursor" + EditorProjects,
}

const macSupport = "Library/Application Support/"

// WindowsStores are the further ones in a Windows home. Browsers, Credential Manager and PowerShell's history are all in AppData.
var WindowsStores = []string{"AppData", ".ssh", "_netrc", ".claude", "NTUSER.DAT"}

// A Move is a variable that puts a store elsewhere, and the file to hide in the place that it names.
type Move struct{ Variable, File string }

// Moves are those of the [Stores].
var Moves = []Move{
	{"AWS_SHARED_CREDENTIALS_FILE", ""}, {"AZURE_CONFIG_DIR", ""}, {"CLOUDSDK_CONFIG", ""}, {"GNUPGHOME", ""}, {"NETRC", ""},
	{"PASSWORD_STORE_DIR", ""}, {"PGPASSFILE", ""}, {"HISTFILE", ""}, {"SOPS_AGE_KEY_FILE", ""}, {"DOCKER_CONFIG", "config.json"},
	{"CODEX_HOME", "auth.json"}, {"CODEX_HOME", "sessions"}, {"CODEX_HOME", "history.jsonl"}, {"ZDOTDIR", ".zsh_history"},
	{"PUB_CACHE", "credentials.json"}, {"STACK_ROOT", "upload/credentials.json"}, {"HF_HOME", "stored_tokens"},
	{"XDG_STATE_HOME", "nvim/shada"}, {"MINIKUBE_HOME", ".minikube"}, {"GEMINI_CLI_HOME", ".gemini/oauth_creds.json"},
	{"PYTHON_HISTORY", ""}, {"NODE_REPL_HISTORY", ""}, {"PSQL_HISTORY", ""}, {"MYSQL_HISTFILE", ""}, {"SQLITE_HISTORY", ""}, {"REDISCLI_HISTFILE", ""},
}

// A MixedFile has secrets among settings, or a tool that stops if it cannot read it. It is shown as a copy with placeholders.
type MixedFile struct {
	Path   string
	Format Format
	// Moved says where else it may be.
	Moved Move
	// Hosts are where its secrets go, if it does not say.
	Hosts []string
	// SignIn is set if a tool's login command writes there, so that a secret may arrive during a run.
	SignIn bool
	// Redirects is set if the variable that moves it names a file, and projects set that to one of their own.
	Redirects bool
	// Tools are the programs that read it.
	Tools []string
}

// MixedFiles is the one table of them.
var MixedFiles = []MixedFile{
	{Path: ".npmrc", Format: NPM, Moved: Move{"NPM_CONFIG_USERCONFIG", ""}, SignIn: true, Redirects: true, Tools: npmTools},
	{Path: ".npmrc", Format: NPM, Moved: Move{"npm_config_userconfig", ""}, SignIn: true, Redirects: true, Tools: npmTools},
	{Path: ".config/pnpm/rc", Format: NPM, Tools: npmTools},
	{Path: ".yarnrc.yml", Format: Yarn, Tools: npmTools},
	{Path: ".yarnrc", Format: Yarn1, Tools: npmTools},
	{Path: ".bunfig.toml", Format: Settings, Tools: npmTools},
	{Path: ".pypirc", Format: PyPI, Tools: []string{"twine"}},
	{Path: ".config/pip/pip.conf", Format: Login, Moved: Move{"PIP_CONFIG_FILE", ""}, Redirects: true, Tools: pipTools},
	{Path: ".pip/pip.conf", Format: Login, Moved: Move{"PIP_CONFIG_FILE", ""}, Redirects: true, Tools: pipTools},
	{Path: ".config/uv/uv.toml", Format: Settings, Tools: pipTools},
	{Path: ".local/share/uv/credentials/credentials.toml", Format: Settings, SignIn: true, Tools: pipTools},
	{Path: ".config/pypoetry/auth.toml", Format: Settings, Tools: []string{"poetry"}},
	{Path: ".condarc", Format: Settings, Tools: []string{"conda", "mamba"}},
	{Path: ".m2/settings.xml", Format: Maven, Tools: []string{"mvn", "mvnw"}},
	{Path: ".gradle/gradle.properties", Format: Gradle, Moved: Move{"GRADLE_USER_HOME", "gradle.properties"}, Tools: []string{"gradle", "gradlew"}},
	{Path: ".ivy2/.credentials", Format: Gradle, SignIn: true, Tools: []string{"sbt"}},
	{Path: ".sbt/.credentials", Format: Gradle, SignIn: true, Tools: []string{"sbt"}},
	{Path: ".nuget/NuGet/NuGet.Config", Format: NuGet, Tools: []string{"dotnet", "nuget"}},
	{Path: ".cargo/credentials.toml", Format: Cargo, Moved: Move{"CARGO_HOME", "credentials.toml"}, SignIn: true, Tools: []string{"cargo"}},
	{Path: ".cargo/credentials", Format: Cargo, Moved: Move{"CARGO_HOME", "credentials"}, SignIn: true, Tools: []string{"cargo"}},
	{Path: ".cargo/config.toml", Format: Cargo, Moved: Move{"CARGO_HOME", "config.toml"}, Tools: []string{"cargo"}},
	{Path: ".cargo/config", Format: Cargo, Moved: Move{"CARGO_HOME", "config"}, Tools: []string{"cargo"}},
	{Path: ".bundle/config", Format: Bundler, Tools: []string{"bundle", "bundler"}},
	{Path: ".composer/auth.json", Format: Composer, Moved: Move{"COMPOSER_HOME", "auth.json"}, SignIn: true, Tools: []string{"composer"}},
	{Path: ".config/composer/auth.json", Format: Composer, SignIn: true, Tools: []string{"composer"}},
	{Path: ".conan2/credentials.json", Format: Settings, Moved: Move{"CONAN_HOME", "credentials.json"}, SignIn: true, Tools: []string{"conan"}},
	{Path: ".hex/hex.config", Format: Hex, Moved: Move{"HEX_HOME", "hex.config"}, Hosts: []string{"hex.pm", "repo.hex.pm"}, SignIn: true, Tools: []string{"mix"}},
	{Path: ".config/go/env", Format: Settings, Tools: []string{"go"}},
	{Path: ".cache/huggingface/token", Moved: Move{"HF_HOME", "token"}, Hosts: huggingFaceHosts, SignIn: true, Tools: []string{"hf", "huggingface-cli"}},

	// These sign-ins can do much more than fetch packages, so they go nowhere. The copies only let the tools start.
	{Path: ".config/gh/hosts.yml", Format: YAML, Moved: Move{"GH_CONFIG_DIR", "hosts.yml"}, SignIn: true, Tools: []string{"gh"}},
	{Path: ".config/glab-cli/config.yml", Format: YAML, Tools: []string{"glab"}},
	{Path: ".kube/config", Format: YAML, Moved: Move{"KUBECONFIG", ""}, SignIn: true, Redirects: true, Tools: []string{"kubectl", "helm"}},
	{Path: ".config/helm/repositories.yaml", Format: YAML, Tools: []string{"helm"}},
	{Path: ".config/helm/registry/config.json", Format: Docker, Moved: Move{"HELM_REGISTRY_CONFIG", ""}, Tools: []string{"helm"}},

	{Path: ".gitconfig", Format: Settings},
	{Path: ".gitconfig.local", Format: Settings},
	{Path: ".config/git/config", Format: Settings},
	{Path: ".claude/settings.json", Format: Settings, Moved: Move{"CLAUDE_CONFIG_DIR", "settings.json"}},
	{Path: ".claude/settings.local.json", Format: Settings, Moved: Move{"CLAUDE_CONFIG_DIR", "settings.local.json"}},
	{Path: ".config/opencode/opencode.json", Format: OpenCode}, {Path: ".config/opencode/opencode.jsonc", Format: OpenCode},
	{Path: ".config/opencode/config.json", Format: OpenCode},
	{Path: ".codex/config.toml", Format: Settings, Moved: Move{"CODEX_HOME", "config.toml"}},
	{Path: ".gemini/settings.json", Format: Settings},
	{Path: ".cursor/mcp.json", Format: Settings},
	{Path: ".qwen/settings.json", Format: Settings},
	{Path: ".copilot/mcp-config.json", Format: Settings},
	{Path: ".codeium/windsurf/mcp_config.json", Format: Settings},
	{Path: ".aider.conf.yml", Format: YAML},

	{Path: ".profile", Format: Shell}, {Path: ".bash_profile", Format: Shell}, {Path: ".bashrc", Format: Shell}, {Path: ".bash_aliases", Format: Shell},
	{Path: ".zshenv", Format: Shell, Moved: Move{"ZDOTDIR", ".zshenv"}}, {Path: ".zprofile", Format: Shell, Moved: Move{"ZDOTDIR", ".zprofile"}},
	{Path: ".zshrc", Format: Shell, Moved: Move{"ZDOTDIR", ".zshrc"}}, {Path: ".zshrc.local", Format: Shell}, {Path: ".bashrc.local", Format: Shell},
	{Path: ".bash_login", Format: Shell}, {Path: ".zlogin", Format: Shell, Moved: Move{"ZDOTDIR", ".zlogin"}}, {Path: ".pam_environment", Format: Settings}, {Path: ".Renviron", Format: Shell},
	{Path: ".config/fish/config.fish", Format: Shell}, {Path: ".config/fish/fish_variables", Format: Settings}, {Path: ".env", Format: Shell}, {Path: ".envrc", Format: Shell},
}

// SourcedFiles are where people keep what their start-up files source. All are in the format [Shell].
// They are patterns, in which only the last name has wildcards, and none may match a history.
var SourcedFiles = []string{
	`.*[._\-]secret`, `.*[._\-]secrets`, `.secrets[._\-]*`, ".secretsrc", `.*[._\-]private`, ".private", `.*[._\-]tokens`, ".tokens", `.*[._\-]keys`,
	".exports", `.*[._\-]exports`, ".extra", `.*[._\-]extra`, ".aliases", ".*sh_aliases", ".functions", ".*sh_functions", ".*sh_env", ".env.*",
	".localrc", `.*sh[._\-]local`, `.*shrc[._\-]*`, `.*profile[._\-]*`, `.zshenv[._\-]*`, `.aliases[._\-]*`, `.exports[._\-]*`, ".xprofile", ".kshrc",
	".bashrc.d/*", ".zshrc.d/*", ".profile.d/*", ".bash/*.*sh", ".zsh/*.*sh", ".config/zsh/*.*sh", ".oh-my-zsh/custom/*.zsh",
	".config/fish/conf.d/*", ".config/environment.d/*",
}
