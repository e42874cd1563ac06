// Package auth reads and writes credentials directories, and tells whose a local connection is.
//
// Format 1: the file "token" holds a secret line. "cert.pem" and "key.pem", if
// present, hold a self-signed certificate for the name "tensorwire" and its key.
// Everyone trusts that one certificate, so it holds under any host name.
package auth

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tensorwire/tensorwire/core/status"
)

const (
	tokenFile  = "token"
	certFile   = "cert.pem"
	keyFile    = "key.pem"
	serverName = "tensorwire"
)

// A gRPC call carries the token in this header, after this scheme.
const (
	Header = "authorization"
	Scheme = "Bearer "
)

// Credentials are a token and perhaps a certificate. nil stands for none.
type Credentials struct {
	token string
	cert  *tls.Certificate
}

// Load reads a credentials directory. The empty name gives nil.
func Load(dir string) (*Credentials, error) {
	if dir == "" {
		return nil, nil
	}
	text, err := os.ReadFile(filepath.Join(dir, tokenFile))
	if err != nil {
		return nil, status.Errorf(status.Unauthenticated,
			"cannot read credentials: %v; `tensorwire credentials DIR` makes them", err)
	}
	c := &Credentials{token: strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff"))}
	if c.token == "" || strings.ContainsFunc(c.token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, status.Errorf(status.Unauthenticated, "%s must hold one word of ASCII", filepath.Join(dir, tokenFile))
	}
	if _, err := os.Stat(filepath.Join(dir, certFile)); errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	cert, err := tls.LoadX509KeyPair(filepath.Join(dir, certFile), filepath.Join(dir, keyFile))
	if err != nil {
		return nil, status.Errorf(status.Unauthenticated, "cannot read the certificate in %s: %v", dir, err)
	}
	c.cert = &cert
	return c, nil
}

// New returns the credentials whose three files hold these contents.
func New(token string, certPEM, keyPEM []byte) (*Credentials, error) {
	cert, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil, status.Errorf(status.Unauthenticated, "cannot read the certificate: %v", err)
	}
	if token == "" {
		return nil, status.Errorf(status.Unauthenticated, "the token is empty")
	}
	return &Credentials{token: token, cert: &cert}, nil
}

// Write makes fresh credentials in dir, readable by their owner alone. It
// refuses to replace any, which would lock out whoever uses them.
func Write(dir string) error {
	cert, key, err := newCertificate()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	files := []struct {
		name string
		data []byte
	}{{keyFile, key}, {certFile, cert}, {tokenFile, []byte(rand.Text() + rand.Text() + "\n")}}
	for _, file := range files {
		if _, err := os.Lstat(filepath.Join(dir, file.name)); err == nil {
			return status.Errorf(status.AlreadyExists, "%s already holds credentials; name another directory", dir)
		}
	}
	for _, file := range files {
		if err := os.WriteFile(filepath.Join(dir, file.name), file.data, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func newCertificate() (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: serverName},
		DNSNames:    []string{serverName},
		NotBefore:   time.Unix(0, 0), // hosts' clocks need not agree
		NotAfter:    time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), nil
}

// Token returns the secret, or "".
func (c *Credentials) Token() string {
	if c == nil {
		return ""
	}
	return c.token
}

// String keeps the secrets out of logs.
func (c *Credentials) String() string { return "credentials" }

// Check refuses a caller's token unless it is ours or we have none.
func (c *Credentials) Check(token string) error {
	switch {
	case c == nil || subtle.ConstantTimeCompare([]byte(token), []byte(c.token)) == 1:
		return nil
	case token == "":
		return status.Errorf(status.Unauthenticated, "the worker needs credentials: pass credentials=DIR")
	}
	return status.Errorf(status.Unauthenticated, "the worker has other credentials than these")
}

// HasTLS reports whether connections are encrypted.
func (c *Credentials) HasTLS() bool { return c != nil && c.cert != nil }

// ServerTLS returns a worker's configuration. It needs HasTLS.
func (c *Credentials) ServerTLS() *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{*c.cert}, MinVersion: tls.VersionTLS13, NextProtos: []string{"h2"}}
}

// ClientTLS returns a dialer's configuration. It needs HasTLS.
func (c *Credentials) ClientTLS() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(c.cert.Leaf)
	return &tls.Config{RootCAs: roots, ServerName: serverName, MinVersion: tls.VersionTLS13, DynamicRecordSizingDisabled: true}
}

// Remove deletes a credentials directory, unless it holds something else.
func Remove(dir string) {
	if dir == "" {
		return
	}
	for _, name := range []string{tokenFile, certFile, keyFile, ""} {
		_ = os.Remove(filepath.Join(dir, name)) // another worker may have been first
	}
}
