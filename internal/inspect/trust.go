package inspect

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"software.sslmate.com/src/go-pkcs12"

	"sbx/profile"
)

// The names of the files that make the command trust the proxy.
const (
	BundleFile    = "ca-bundle.pem"
	JavaStoreFile = "ca-bundle.p12"
)

const maxBundleSize = 16 << 20

// systemBundles are where Debian, Fedora, SUSE, and Alpine and macOS keep their roots.
var systemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}

// roots are certificates in DER.
type roots []string

// hostRoots returns all that the user's tools trust outside the sandbox, and what the settings add.
func hostRoots(policy *profile.Policy, env profile.Environ) (roots, error) {
	var all roots
	for _, path := range systemBundles {
		if all, _ = readRoots(path); len(all) > 0 {
			break
		}
	}
	for _, file := range policy.TrustFiles(env) {
		found, _ := readRoots(file.Base) // the tool that it is meant for would find none either
		all = append(all, found...)
	}
	for _, a := range policy.GlobalAuthorities() {
		found, _ := readRoots(a.Path) // likewise
		all = append(all, found...)
	}
	if settings := policy.Network.TLSTerminate; settings != nil {
		for _, path := range settings.ExtraCACerts {
			found, err := readRoots(path)
			if err != nil {
				return nil, fmt.Errorf("extraCaCertPaths in %v: %w", settings.Origin, err)
			}
			all = append(all, found...)
		}
	}
	slices.Sort(all)
	return slices.Compact(all), nil
}

// readRoots takes nothing but certificates, since a key may share their file.
func readRoots(path string) (roots, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxBundleSize))
	if err != nil {
		return nil, err
	}
	var found roots
	for block, rest := pem.Decode([]byte(strings.TrimPrefix(string(data), "\ufeff"))); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			found = append(found, string(block.Bytes))
		}
	}
	if len(found) == 0 {
		return nil, errors.New(path + " holds no certificate in PEM")
	}
	return found, nil
}

// pool adds the roots to those of the operating system.
func (r roots) pool() *x509.CertPool {
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	for _, der := range r {
		if cert, err := x509.ParseCertificate([]byte(der)); err == nil {
			pool.AddCert(cert)
		}
	}
	return pool
}

// files returns the roots as a bundle, and if asked, in the JVM's format too.
func (r roots) files(forJava bool) (map[string]string, error) {
	const usual = 2 << 10 // for one certificate. Growing by steps would cost a start several milliseconds.
	var bundle strings.Builder
	bundle.Grow(usual * len(r))
	var entries []pkcs12.TrustStoreEntry
	for i, der := range r {
		_ = pem.Encode(&bundle, &pem.Block{Type: "CERTIFICATE", Bytes: []byte(der)}) // a Builder takes all
		entries = append(entries, pkcs12.TrustStoreEntry{Cert: &x509.Certificate{Raw: []byte(der)}, FriendlyName: strconv.Itoa(i)})
	}
	if !forJava {
		return map[string]string{BundleFile: bundle.String()}, nil
	}
	store, err := pkcs12.Passwordless.EncodeTrustStoreEntries(entries, "")
	return map[string]string{BundleFile: bundle.String(), JavaStoreFile: string(store)}, err
}
