package wellknown

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// npmSecrets reads keys such as "//host/path/:_authToken". One with no host is for the default registry.
func npmSecrets(entries []entry) (found []Secret) {
	for _, e := range entries {
		at := strings.LastIndexByte(e.key, ':')
		registry := e.key[:max(at, 0)]
		if !strings.Contains(registry, "//") {
			registry = cmp.Or(valueOf(entries, strings.TrimPrefix(registry+":registry", ":")), npmRegistry)
		}
		switch e.key[at+1:] {
		case "_authToken", "_authtoken":
			found = append(found, e.login(schemed(registry, entries))...)
		case "_auth":
			found = append(found, e.encodedLogin(schemed(registry, entries), true)...)
		case "_password":
			found = append(found, e.encodedLogin(schemed(registry, entries), false)...)
		}
	}
	return found
}

// schemed is siteOf for a registry that is written without its scheme, which another entry then has.
func schemed(registry string, entries []entry) []Site {
	sites := siteOf(registry)
	for i, s := range sites {
		sites[i].Plain = s.Plain || slices.ContainsFunc(entries, func(e entry) bool {
			return strings.HasPrefix(e.value, "http://") && slices.Contains(siteOf(e.value), Site{s.Host, true})
		})
	}
	return sites
}

func yarnSecrets(entries []entry) (found []Secret) {
	for _, e := range entries {
		if e.key != "npmAuthToken" && e.key != "npmAuthIdent" {
			continue
		}
		registry := cmp.Or(valueOf(entries, "npmRegistryServer", e.section...), valueOf(entries, "npmRegistryServer"), npmRegistry)
		if len(e.section) == 2 && e.section[0] == "npmRegistries" {
			registry = e.section[1]
		}
		sites := append(schemed(registry, entries), siteOf(valueOf(entries, "npmPublishRegistry", e.section...))...)
		switch {
		case e.key == "npmAuthToken":
			found = append(found, e.login(sites)...)
		case strings.Contains(e.value, ":"):
			found = append(found, e.userLogin(sites)...)
		default:
			found = append(found, e.encodedLogin(sites, true)...)
		}
	}
	return found
}

// loginSecrets sends "repoPassword" to "repoUrl", and "password" to the "repository" or "host" of its section.
func loginSecrets(entries []entry, pypi bool) (found []Secret) {
	var urls []entry
	for _, e := range entries {
		if e.value = strings.Trim(e.value, `"'`); strings.HasPrefix(e.value, "http://") || strings.HasPrefix(e.value, "https://") || e.key == "host" {
			urls = append(urls, e)
		}
	}
	for _, e := range entries {
		if sortOf(e.key) == ordinary || e.value == "" || strings.Contains(e.value, "://") {
			continue
		}
		sites := sitesBeside(e, urls)
		if section := strings.Join(e.section, ""); sites == nil && pypi && (section == "pypi" || section == "server-login" || section == "testpypi") {
			sites = sitesAt(pypiHosts...)
		}
		// Even a weak password is a secret if it opens a registry. The same word is not, if it opens a debug key.
		if isSecretPair(e.key, e.value) || sortOf(e.key) == password && sites != nil {
			if sites == nil {
				sites = sitesByPrefix(e.value)
			}
			found = append(found, e.login(sites)...)
		}
	}
	return found
}

// sitesBeside returns the URLs of e's section whose keys start with the most of the same words.
func sitesBeside(e entry, urls []entry) (sites []Site) {
	own, best := words(e.key), 0
	for _, u := range urls {
		theirs, shared := words(u.key), 0
		for shared < min(len(own), len(theirs)) && own[shared] == theirs[shared] {
			shared++
		}
		switch {
		case !slices.Equal(u.section, e.section) || shared < best:
		case shared == 0 && len(own) > 1, shared > 0 && slices.Contains([]string{"system", "org", "com"}, own[0]) && shared < len(own)-1: // which unrelated keys start with
		case shared > best:
			sites, best = siteOf(u.value), shared
		default:
			sites = append(sites, siteOf(u.value)...)
		}
	}
	return sites
}

// cargoSecrets finds a registry's address in config, since the file of tokens has only its name.
func cargoSecrets(entries, config []entry) (found []Secret) {
	for _, e := range entries {
		switch table := strings.Join(e.section, ""); {
		case e.key != "token":
		case table == "registry":
			found = append(found, e.login(sitesAt("crates.io"))...)
		default:
			found = append(found, e.login(siteOf(valueOf(config, "index", table)))...)
		}
	}
	return found
}

// bundlerHost returns the host that a key such as BUNDLE_GEMS__EXAMPLE__COM holds the login for, or "".
func bundlerHost(key string) string {
	rest, ok := strings.CutPrefix(key, "BUNDLE_")
	first, _, dotted := strings.Cut(rest, "__")
	if !ok || !dotted || slices.Contains([]string{"BUILD", "MIRROR", "LOCAL", "GEM"}, first) && !strings.HasSuffix(rest, "__IO") && !strings.HasSuffix(rest, "__COM") ||
		strings.HasPrefix(rest, "MIRROR__HTTP") {
		return ""
	}
	return strings.NewReplacer("___", "-", "__", ".").Replace(strings.ToLower(rest))
}

func bundlerSecrets(entries []entry) (found []Secret) {
	for _, e := range entries {
		if host := bundlerHost(e.key); host != "" {
			found = append(found, e.userLogin(siteOf(host))...)
		}
	}
	return found
}

func yamlSecrets(entries []entry) (found []Secret) {
	for _, e := range entries {
		if isSecretPair(e.key, e.value) || e.key == "value" && isSecretPair(previousName(entries, e), e.value) {
			found = append(found, e.login(nil)...)
		}
	}
	return found
}

// previousName returns the "name" that goes with a "value" in a list of variables.
func previousName(entries []entry, value entry) string {
	at, _ := slices.BinarySearchFunc(entries, value, func(a, b entry) int { return cmp.Compare(a.start, b.start) })
	return valueOf(entries[max(0, at-1):at], "name", value.section...)
}

// composerSecrets reads {"METHOD": {"HOST": SECRET or {"password": SECRET}}}.
func composerSecrets(text string) (found []Secret) {
	for _, e := range readJSON(text) {
		path := append(slices.Clip(e.section), e.key)
		if len(path) > 2 && path[0] == "config" { // as it is in config.json
			path = path[1:]
		}
		isLogin := path[0] == "bearer" || path[0] == "http-basic" || path[0] == "custom-headers" || strings.HasSuffix(path[0], "-oauth") || strings.HasSuffix(path[0], "-token")
		if !isLogin || len(path) < 2 || len(path) > 2 && sortOf(e.key) == ordinary {
			continue
		}
		sites := siteOf(path[1])
		if path[1] == "github.com" {
			sites = sitesAt(githubHosts...)
		}
		found = append(found, e.login(sites)...)
	}
	return found
}

// dockerSecrets reads {"auths": {"HOST": {"auth": LOGIN}}}. The logins can push too, so they go nowhere.
func dockerSecrets(text string) (found []Secret) {
	for _, e := range readJSON(text) {
		switch e.key {
		case "auth":
			found = append(found, e.encodedLogin(nil, true)...)
		case "password", "identitytoken", "registrytoken":
			found = append(found, e.login(nil)...)
		}
	}
	return found
}

// readJSON returns the strings that are members of objects, as far as the text is valid.
func readJSON(text string) (entries []entry) {
	skipped := len(text) - len(strings.TrimPrefix(text, byteOrderMark))
	decoder := json.NewDecoder(strings.NewReader(text[skipped:]))
	var read func(path []string) error
	read = func(path []string) error {
		const deepest = 8
		from := skipped + int(decoder.InputOffset())
		if len(path) > deepest || strings.HasPrefix(text[past(text, from, ": \t\r\n"):], "[") {
			return decoder.Decode(new(json.RawMessage))
		}
		next, err := decoder.Token()
		if value, ok := next.(string); ok && len(path) > 0 {
			entries = append(entries, entry{path[:len(path)-1], path[len(path)-1], value, until(text, from, `"`) + 1, skipped + int(decoder.InputOffset()) - 1})
		}
		for next == json.Delim('{') && err == nil {
			var key json.Token
			key, err = decoder.Token()
			name, ok := key.(string)
			if !ok {
				break
			}
			err = read(append(slices.Clip(path), name))
		}
		return err
	}
	_ = read(nil) // the sweep covers the rest
	return entries
}
