package wellknown

import (
	"slices"
	"strings"
)

// SignIns are the agents' own, by the name of the preset that shows each with placeholders. Otherwise they are hidden.
var SignIns = []struct {
	Preset string
	MixedFile
}{
	{"claude", MixedFile{Path: ".claude/.credentials.json", Format: AgentLogin, Moved: Move{"CLAUDE_CONFIG_DIR", ".credentials.json"}, Tools: []string{"claude"}}},
	{"codex", MixedFile{Path: ".codex/auth.json", Format: AgentLogin, Moved: Move{"CODEX_HOME", "auth.json"}, Tools: []string{"codex"}}},
	{"gemini", MixedFile{Path: ".gemini/oauth_creds.json", Format: AgentLogin, Moved: Move{"GEMINI_CLI_HOME", ".gemini/oauth_creds.json"}, Tools: []string{"gemini"}}},
	{"opencode", MixedFile{Path: ".local/share/opencode/auth.json", Format: AgentLogin, Tools: []string{"opencode"}}},
}

// agentHosts says where a secret goes, by its keys in those files. A refresh token goes nowhere,
// since using one would void the one that the agent has outside. Google's is the exception: it stays good.
var agentHosts = [][2]string{
	{"claudeAiOauth.accessToken", "api.anthropic.com"},

	{"OPENAI_API_KEY", "api.openai.com"}, {"tokens.access_token", "chatgpt.com"},

	{"access_token", googleHosts}, {googleRefresh, googleHosts},

	{"opencode.key", "opencode.ai"}, {"opencode-go.key", "opencode.ai"}, {"anthropic.key", "api.anthropic.com"}, {"anthropic.access", "api.anthropic.com"},
	{"openai.key", "api.openai.com"}, {"openai.access", "chatgpt.com"}, {"google.key", "generativelanguage.googleapis.com"}, {"openrouter.key", "openrouter.ai"},
	{"github-copilot.access", "api.githubcopilot.com"}, {"github-copilot.refresh", "api.githubcopilot.com"}, // which is sent as it is
}

// These are Gemini CLI's. It has the second host check its token at each start.
const (
	googleHosts   = "cloudcode-pa.googleapis.com oauth2.googleapis.com"
	googleRefresh = "refresh_token"
	googleTokens  = "oauth2.googleapis.com/token"
)

// openCodeSecrets sends a provider's key to its "baseURL", or else to its usual host, so that OpenCode works in a sandbox.
func openCodeSecrets(entries []entry) (found []Secret) {
	for _, e := range entries {
		if len(e.section) != 3 || e.section[0] != "provider" || e.key != "apiKey" || !isSecretPair(e.key, e.value) {
			continue
		}
		var sites []Site
		if base := valueOf(entries, "baseURL", e.section...); base != "" {
			sites = siteOf(base)
		} else if i := slices.IndexFunc(agentHosts, func(pair [2]string) bool { return pair[0] == e.section[1]+".key" }); i >= 0 {
			sites = sitesAt(agentHosts[i][1])
		}
		found = append(found, e.login(sites)...)
	}
	return found
}

func agentSecrets(text string) (found []Secret) {
	for _, e := range readJSON(text) {
		name, key := strings.Join(append(slices.Clip(e.section), e.key), "."), strings.ToLower(e.key)
		var sites []Site
		if i := slices.IndexFunc(agentHosts, func(pair [2]string) bool { return pair[0] == name }); i >= 0 {
			sites = sitesAt(strings.Fields(agentHosts[i][1])...)
		} else if key != "access" && key != "refresh" && !strings.HasSuffix(key, "key") && !strings.HasSuffix(key, "token") && !strings.HasSuffix(key, "secret") {
			continue
		}
		// An agent reads its account and its expiry from a JWT. The signature is what cannot be made up.
		if last := strings.LastIndexByte(e.value, '.'); strings.HasPrefix(e.value, "eyJ") && strings.Count(e.value, ".") == 2 && text[e.start:e.end] == e.value {
			e.start, e.value = e.start+last+1, e.value[last+1:]
		}
		s := Secret{Start: e.start, End: e.end, Value: e.value, Sites: sites}
		if name == googleRefresh {
			s.RenewsAt = googleTokens
		}
		if e.value != "" {
			found = append(found, s)
		}
	}
	return found
}
