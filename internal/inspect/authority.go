package inspect

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"time"

	"sbx/netproxy/hostport"
	"sbx/profile"
)

// lifetime outlasts any run, and stays within the 398 days that Apple's systems accept.
const lifetime = 365 * 24 * time.Hour

// An authority issues the certificates that the command sees. Its keys are never written anywhere.
type authority struct {
	cert  *x509.Certificate
	key   crypto.PrivateKey
	chain [][]byte
	// leafKey serves for every host.
	leafKey *ecdsa.PrivateKey
}

func newAuthority(settings *profile.TLSTerminate) (*authority, error) {
	a := &authority{}
	var err error
	if a.leafKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, err
	}
	if settings == nil || settings.CACert == "" {
		return a, a.generate()
	}
	if err := a.load(settings.CACert, settings.CAKey); err != nil {
		return nil, &profile.Error{Err: fmt.Errorf("%v: %w", settings.Rule, err), Hint: "caCertPath and caKeyPath name a CA's certificate and its unencrypted key, in PEM"}
	}
	return a, nil
}

func (a *authority) generate() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := newTemplate("sbx, for one run")
	template.IsCA, template.MaxPathLenZero, template.KeyUsage = true, true, x509.KeyUsageCertSign
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		return err
	}
	a.key, a.chain = key, [][]byte{der}
	a.cert, err = x509.ParseCertificate(der)
	return err
}

func (a *authority) load(certPath, keyPath string) error {
	pair, err := tls.LoadX509KeyPair(certPath, keyPath)
	switch {
	case err != nil:
		return err
	case !pair.Leaf.IsCA:
		return errors.New("the certificate is not a CA's")
	case time.Now().After(pair.Leaf.NotAfter):
		return errors.New("the certificate has expired")
	}
	a.cert, a.key, a.chain = pair.Leaf, pair.PrivateKey, pair.Certificate
	return nil
}

func newTemplate(name string) *x509.Certificate {
	now := time.Now()
	return &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: now.Add(-time.Hour), NotAfter: now.Add(lifetime), BasicConstraintsValid: true}
}

// issue returns a certificate for the host that the connection leads to, whichever name the client asks for.
func (a *authority) issue(h hostport.Host) (tls.Certificate, error) {
	template := newTemplate("sbx proxy")
	template.KeyUsage, template.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	if h.Addr().IsValid() {
		template.IPAddresses = []net.IP{h.Addr().AsSlice()}
	} else {
		template.DNSNames = []string{h.Name()}
	}
	// A forwarded port does not show by which name the client reached it.
	if h.Addr().IsLoopback() || h.Name() == "localhost" {
		template.DNSNames, template.IPAddresses = []string{"localhost"}, append(template.IPAddresses, net.IPv4(127, 0, 0, 1), net.IPv6loopback)
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.cert, &a.leafKey.PublicKey, a.key)
	return tls.Certificate{Certificate: append([][]byte{der}, a.chain...), PrivateKey: a.leafKey}, err
}
