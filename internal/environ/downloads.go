package environ

import (
	"strings"

	"sbx/profile"
)

// WithDownloadTrust is [WithTrust] for only the tools that fetch a preset's downloads.
// Every other tool keeps the certificates that its own configuration names.
func WithDownloadTrust(env profile.Environ, downloads []profile.RequestRule, bundle, javaStore string) profile.Environ {
	const trustStore = "-Djavax.net.ssl.trustStore="
	for _, r := range downloads {
		options := env.Get(profile.GradleOptions)
		if r.TrustedBy != profile.GradleOptions {
			env = env.With(bundle, r.TrustedBy)
		} else if !strings.Contains(options+env.Get("JAVA_OPTS")+env.Get("JAVA_TOOL_OPTIONS"), trustStore) {
			env = env.With(strings.TrimSpace(`"`+trustStore+javaStore+`" `+options), r.TrustedBy)
		}
		// A fetch from there then gets as far as a question, or a refusal that names the fix.
		if host, _ := r.Pattern.Host(); host.Name() == "github.com" {
			env = WithGitConfig(env, "http.https://github.com/.sslCAInfo", bundle)
		}
	}
	return env
}
