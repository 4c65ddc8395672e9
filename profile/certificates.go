package profile

import (
	"path/filepath"
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/rules"
)

// TrustVariables each name a file of the certificates that some tools trust.
var TrustVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT", "AWS_CA_BUNDLE",
	"CARGO_HTTP_CAINFO", "DENO_CERT", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", "NIX_SSL_CERT_FILE",
}

// Inspects reports whether the settings have TLS connections terminated, besides those to the [Policy.LoginSites].
func (p *Policy) Inspects() bool {
	return p.Network.TLSTerminate != nil || p.Network.HasRequestRules() || len(p.Credentials.MaskFiles) > 0 ||
		slices.ContainsFunc(p.Credentials.MaskEnv, func(m Mask) bool { return m.Command == "" })
}

// TrustFiles returns the files of certificates that env and the tools' settings add to the host's, each as a rule.
func (p *Policy) TrustFiles(env Environ) []rules.PathRule {
	var files []rules.PathRule
	for _, name := range TrustVariables {
		if path := env.Get(name); path != "" && filepath.Clean(path) != "/" {
			files = append(files, rules.Literal(rules.Builtin("certificates that sbx trusts", "$"+name), fspath.Absolute(p.Places.Dir, path)))
		}
	}
	for _, a := range p.Credentials.Defaults.Authorities {
		files = append(files, rules.Literal(rules.Builtin("certificates that sbx trusts", p.Places.Tilde(a.Path)), a.Path))
	}
	return files
}

// guardCertificates hides the key of the user's CA, and keeps the command from
// choosing whom a later run will trust with a secret.
func (b *builder) guardCertificates() {
	if !b.Inspects() && len(b.LoginSites()) == 0 {
		return
	}
	for _, file := range b.TrustFiles(b.env) {
		if b.fs.Kind(fspath.RealPath(file.Base)) != fspath.Dir {
			b.add(rules.DenyWrite, file)
		}
	}
	t := b.Network.TLSTerminate
	if t == nil {
		return
	}
	for _, path := range t.ExtraCACerts {
		b.add(rules.DenyWrite, rules.Literal(t.Rule, path))
	}
	if t.CAKey != "" {
		b.add(rules.DenyWrite, rules.Literal(t.Rule, t.CACert))
		b.add(rules.Seal, rules.Literal(t.Rule, t.CAKey))
	}
}
