// Package wellknown knows credentials by sight: the providers' variables, the places where
// tools keep them, and how a secret looks in a value or a file. It touches no file and no policy.
package wellknown

import (
	"net/url"
	"slices"
	"strings"

	"sbx/netproxy/hostport"
)

// A Provider is a service whose token is kept in a variable and sent in a header.
type Provider struct {
	Variables []string
	Hosts     []string
	// MovedBy are the variables that name another host in place of Hosts, and ExtendedBy those that name one more.
	MovedBy, ExtendedBy []string
	// Prefixes start its tokens, and no other provider's.
	Prefixes []string
	// Tools are the programs that read the variables.
	Tools []string
	// GitUser is the name that goes with the token when git signs in, to the first of Hosts or to a moved one.
	GitUser string
	// Format is how a variable holds its secrets, if it is not one itself.
	Format Format
}

var githubHosts = []string{"github.com", "api.github.com", "uploads.github.com", "codeload.github.com", "raw.githubusercontent.com", "*.pkg.github.com", "ghcr.io"}

// Providers is the one table of them. Of two variables that are both set, git gets the earlier.
var Providers = []Provider{
	{Variables: []string{"GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"}, MovedBy: []string{"GH_HOST"}, Tools: []string{"gh"}, GitUser: "x-access-token"},
	{
		Variables: []string{"GH_TOKEN", "GITHUB_TOKEN", "GITHUB_PAT", "GITHUB_PERSONAL_ACCESS_TOKEN", "HOMEBREW_GITHUB_API_TOKEN"},
		Hosts:     githubHosts, ExtendedBy: []string{"GH_HOST", "GITHUB_SERVER_URL", "GITHUB_API_URL"},
		Prefixes: []string{"github_pat_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_"}, Tools: []string{"gh"}, GitUser: "x-access-token",
	},
	{
		Variables: []string{"GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN", "GITLAB_PRIVATE_TOKEN", "GL_TOKEN"},
		Hosts:     []string{"gitlab.com"}, MovedBy: []string{"GITLAB_HOST", "GITLAB_URI", "GL_HOST", "CI_SERVER_URL"}, Tools: []string{"glab"}, GitUser: "oauth2",
	},
	{Variables: []string{"CI_JOB_TOKEN"}, MovedBy: []string{"CI_SERVER_URL"}, Tools: []string{"glab"}, GitUser: "gitlab-ci-token"},

	{
		Variables: []string{"NPM_TOKEN", "NODE_AUTH_TOKEN", "NPM_AUTH_TOKEN", "YARN_NPM_AUTH_TOKEN", "NPM_CONFIG_TOKEN"},
		Hosts:     []string{npmRegistry, yarnRegistry}, ExtendedBy: []string{"npm_config_registry", "NPM_CONFIG_REGISTRY", "YARN_NPM_REGISTRY_SERVER"}, Tools: npmTools,
	},
	{Variables: []string{"TWINE_PASSWORD"}, Hosts: pypiHosts, MovedBy: []string{"TWINE_REPOSITORY_URL"}, Tools: []string{"twine"}},
	{Variables: []string{"UV_PUBLISH_TOKEN", "UV_PUBLISH_PASSWORD"}, Hosts: pypiHosts, MovedBy: []string{"UV_PUBLISH_URL"}, Tools: []string{"uv"}},
	{Variables: []string{"PYPI_TOKEN", "PYPI_API_TOKEN", "POETRY_PYPI_TOKEN_PYPI"}, Hosts: pypiHosts, Tools: []string{"twine", "poetry"}},
	{Variables: []string{"CARGO_REGISTRY_TOKEN"}, Hosts: []string{"crates.io"}, Tools: []string{"cargo"}},
	{Variables: []string{"GEM_HOST_API_KEY"}, Hosts: []string{"rubygems.org"}, MovedBy: []string{"RUBYGEMS_HOST"}, Tools: []string{"gem"}},
	// Unset, these would send a tool to the public registry for a private package's name.
	{Variables: []string{"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_INDEX", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL"}, Format: Settings, Tools: pipTools},
	{Variables: []string{"npm_config_registry", "NPM_CONFIG_REGISTRY"}, Format: Settings, Tools: npmTools},
	{Variables: []string{"GOPROXY"}, Format: Settings, Tools: []string{"go"}},
	{Variables: []string{"COMPOSER_AUTH"}, Format: Composer, Tools: []string{"composer"}},

	{Variables: []string{"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HUGGINGFACE_HUB_TOKEN"}, Hosts: huggingFaceHosts, ExtendedBy: []string{"HF_ENDPOINT"}, Prefixes: []string{"hf_"}, Tools: []string{"hf", "huggingface-cli"}},
	{Variables: []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"}, Hosts: []string{"api.anthropic.com"}, MovedBy: []string{"ANTHROPIC_BASE_URL"}, Tools: []string{"claude"}},
	{Variables: []string{"OPENAI_API_KEY", "CODEX_API_KEY"}, Hosts: []string{"api.openai.com"}, MovedBy: []string{"OPENAI_BASE_URL", "OPENAI_API_BASE"}, Tools: []string{"openai", "codex"}},
	{Variables: []string{"AZURE_OPENAI_API_KEY"}, MovedBy: []string{"AZURE_OPENAI_ENDPOINT"}},
	{Variables: []string{"GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"}, Hosts: []string{"generativelanguage.googleapis.com", "aiplatform.googleapis.com"}, MovedBy: []string{"GOOGLE_GEMINI_BASE_URL"}, Tools: []string{"gemini"}},
	{Variables: []string{"MISTRAL_API_KEY"}, Hosts: []string{"api.mistral.ai"}},
	{Variables: []string{"GROQ_API_KEY"}, Hosts: []string{"api.groq.com"}, MovedBy: []string{"GROQ_BASE_URL"}},
	{Variables: []string{"COHERE_API_KEY", "CO_API_KEY"}, Hosts: []string{"api.cohere.com", "api.cohere.ai"}},
	{Variables: []string{"OPENROUTER_API_KEY"}, Hosts: []string{"openrouter.ai"}},
	{Variables: []string{"DEEPSEEK_API_KEY"}, Hosts: []string{"api.deepseek.com"}},
	{Variables: []string{"XAI_API_KEY"}, Hosts: []string{"api.x.ai"}},
	{Variables: []string{"TOGETHER_API_KEY"}, Hosts: []string{"api.together.xyz", "api.together.ai"}},
	{Variables: []string{"FIREWORKS_API_KEY"}, Hosts: []string{"api.fireworks.ai"}},
	{Variables: []string{"PERPLEXITY_API_KEY"}, Hosts: []string{"api.perplexity.ai"}},
	{Variables: []string{"REPLICATE_API_TOKEN"}, Hosts: []string{"api.replicate.com"}},

	{
		Variables: []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"},
		Hosts:     []string{"*.amazonaws.com", "*.amazonaws.com.cn", "*.api.aws"}, ExtendedBy: []string{"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"}, Tools: []string{"aws"},
	},
	{Variables: []string{"CLOUDFLARE_API_TOKEN", "CLOUDFLARE_API_KEY", "CF_API_TOKEN"}, Hosts: []string{"api.cloudflare.com"}, Tools: []string{"wrangler"}},
	{Variables: []string{"DIGITALOCEAN_ACCESS_TOKEN", "DIGITALOCEAN_TOKEN"}, Hosts: []string{"api.digitalocean.com"}, Tools: []string{"doctl"}},
	{Variables: []string{"HCLOUD_TOKEN"}, Hosts: []string{"api.hetzner.cloud"}, MovedBy: []string{"HCLOUD_ENDPOINT"}, Tools: []string{"hcloud"}},
	{Variables: []string{"HEROKU_API_KEY"}, Hosts: []string{"api.heroku.com"}, Tools: []string{"heroku"}},
	{Variables: []string{"NETLIFY_AUTH_TOKEN"}, Hosts: []string{"api.netlify.com"}, Tools: []string{"netlify"}},
	{Variables: []string{"VERCEL_TOKEN"}, Hosts: []string{"api.vercel.com"}, Tools: []string{"vercel"}},
	{Variables: []string{"PULUMI_ACCESS_TOKEN"}, Hosts: []string{"api.pulumi.com"}, Tools: []string{"pulumi"}},
	{Variables: []string{"TF_TOKEN_app_terraform_io"}, Hosts: []string{"app.terraform.io"}, Tools: []string{"terraform", "tofu"}},
	{Variables: []string{"VAULT_TOKEN"}, MovedBy: []string{"VAULT_ADDR"}, Tools: []string{"vault"}},
	{Variables: []string{"SENTRY_AUTH_TOKEN"}, Hosts: []string{"sentry.io", "us.sentry.io", "de.sentry.io"}, MovedBy: []string{"SENTRY_URL"}, Tools: []string{"sentry-cli"}},
	{Variables: []string{"LINEAR_API_KEY"}, Hosts: []string{"api.linear.app"}},
}

const (
	npmRegistry  = "registry.npmjs.org"
	yarnRegistry = "registry.yarnpkg.com"
)

var (
	pypiHosts        = []string{"upload.pypi.org", "test.pypi.org"}
	huggingFaceHosts = []string{"huggingface.co", "router.huggingface.co"}
	npmTools         = []string{"npm", "npx", "pnpm", "yarn", "bun"}
	pipTools         = []string{"pip", "pip3", "uv"}
)

// ProviderOf returns the provider that has the variable, or nil.
func ProviderOf(variable string) *Provider {
	for i := range Providers {
		if slices.Contains(Providers[i].Variables, variable) {
			return &Providers[i]
		}
	}
	return nil
}

// A Site is where a secret may be sent.
type Site struct {
	// Host is a name, an address or "*.suffix", with a port if one was given.
	Host string
	// Plain is set if the user's own URL starts with "http:", so that the secret travels in the clear outside too.
	Plain bool
}

// Sites returns where the provider's tokens go, given the environment.
func (p *Provider) Sites(getenv func(string) string) []Site {
	named := func(variables []string) (sites []Site) {
		for _, name := range variables {
			sites = append(sites, siteOf(getenv(name))...)
		}
		return sites
	}
	sites := named(p.MovedBy)
	if !slices.ContainsFunc(p.MovedBy, func(name string) bool { return getenv(name) != "" }) {
		sites = sitesAt(p.Hosts...)
	}
	for _, s := range named(p.ExtendedBy) {
		if sites = append(sites, s); strings.HasSuffix(s.Host, ".ghe.com") { // whose API is not under a path, as on a server of one's own
			sites = append(sites, Site{Host: "api." + s.Host})
		}
	}
	return sites
}

func sitesAt(hosts ...string) (sites []Site) {
	for _, host := range hosts {
		sites = append(sites, Site{Host: host})
	}
	return sites
}

// siteOf reads a URL or a bare host. It returns none for anything else, a wildcard included.
func siteOf(address string) []Site {
	if address = strings.TrimSpace(address); !strings.Contains(address, "//") {
		address = "//" + address
	}
	scheme, rest, _ := strings.Cut(address, "//")
	authority, _, _ := strings.Cut(rest, "/") // what follows may hold a tool's variables
	u, err := url.Parse("//" + authority[strings.LastIndexByte(authority, '@')+1:])
	if err != nil {
		return nil
	}
	if _, err := hostport.ParseHost(u.Hostname()); err != nil {
		return nil
	}
	sites := []Site{{Host: strings.ToLower(u.Host), Plain: strings.HasSuffix(strings.ToLower(scheme), "http:")}}
	if sites[0].Host == npmRegistry { // Yarn sends that one's token to its own mirror
		sites = append(sites, Site{Host: yarnRegistry})
	}
	return sites
}

// MinLength is the shortest secret that can be searched for. A shorter one, or its
// placeholder, would turn up by chance in other data, which would be corrupted.
const MinLength = 8

// tokenPrefixes start the tokens of well-known services. None follows a prefix of its own.
var tokenPrefixes = []string{
	"github_pat_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "glpat-", "gldt-", "glrt-", "npm_", "pypi-", "rubygems_", "dckr_pat_", "hf_",
	"sk-ant-api03-", "sk-ant-oat01-", "sk-ant-", "sk-proj-", "sk-", "sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_",
	"xoxb-", "xoxp-", "xoxa-", "xapp-", "AKIA", "ASIA", "AIza", "ya29.", "dop_v1_", "hvs.", "lin_api_", "shpat_", "SG.", "AGE-SECRET-KEY-",
}

// TokenPrefix returns the well-known start of a token, or "".
func TokenPrefix(value string) string {
	for _, prefix := range tokenPrefixes {
		if len(value) >= len(prefix)+MinLength && value[0] == prefix[0] && strings.HasPrefix(value, prefix) {
			return prefix
		}
	}
	return ""
}

// sitesByPrefix returns the hosts of the provider that has issued a token, if its start gives that away.
func sitesByPrefix(token string) []Site {
	prefix := TokenPrefix(token)
	for i := range Providers {
		if slices.Contains(Providers[i].Prefixes, prefix) {
			return sitesAt(Providers[i].Hosts...)
		}
	}
	return nil
}
