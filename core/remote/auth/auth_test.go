package auth

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tensorwire/tensorwire/core/status"
)

// The names and forms here are format 1, which every later release must open.
func TestFormatOneOpens(t *testing.T) {
	cert, key, err := newCertificate()
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	write := func(name string, data []byte) {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, text := range []string{"s3cret", "s3cret\n", "\ufeffs3cret\r\n"} {
		write("token", []byte(text))
		c, err := Load(dir)
		if err != nil || c.Check("s3cret") != nil || c.Check("s3cre") == nil || c.Check("") == nil || c.HasTLS() {
			t.Errorf("token file %q gave %v", text, err)
		}
	}
	write("cert.pem", cert)
	if _, err := Load(dir); status.CodeOf(err) != status.Unauthenticated {
		t.Errorf("a certificate without its key gave %v", err)
	}
	write("key.pem", key)
	c, err := Load(dir)
	if err != nil || !c.HasTLS() || c.cert.Leaf.VerifyHostname("tensorwire") != nil {
		t.Fatalf("got %v", err)
	}
	if shown := fmt.Sprintf("%v %+v", c, c); strings.Contains(shown, "s3cret") {
		t.Errorf("the token shows in %q", shown)
	}
}
