package wellknown

import (
	"regexp"
	"sync"
)

// hexKey matches a key or token in the Erlang terms of hex.config, as in {api_key,<<"x">>} or auth_key => <<"x">>.
var hexKey = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(\w*(?:_key|token))(?:'|">>)?\s*(?:,|=>)\s*<<"([^"]+)">>`)
})

func hexSecrets(text string) (secrets []Secret) {
	for _, at := range hexKey().FindAllStringSubmatchIndex(text, -1) {
		if text[at[2]:at[3]] != "public_key" {
			secrets = append(secrets, entry{value: text[at[4]:at[5]], start: at[4], end: at[5]}.login(nil)...)
		}
	}
	return secrets
}
