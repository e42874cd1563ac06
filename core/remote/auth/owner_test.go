package auth

import (
	"net"
	"net/netip"
	"os"
	"testing"
)

func TestOnlyAnOpenSocketHasAnOwner(t *testing.T) {
	ways := map[string]func(local, remote netip.AddrPort) (int, error){"either": ownerOf, "tables": ownerInTables}
	for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
		if err != nil {
			t.Logf("not trying %s: %v", address, err)
			continue
		}
		defer listener.Close()
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		local, remote := endOf(conn.LocalAddr()), endOf(conn.RemoteAddr())
		for name, owner := range ways {
			if user, err := owner(local, remote); err != nil || user != os.Geteuid() {
				t.Errorf("%s, %s: user %d, error %v", address, name, user, err)
			}
			if _, err := owner(remote, netip.AddrPortFrom(local.Addr(), 1)); err == nil {
				t.Errorf("%s, %s: the listener passed for a connection", address, name)
			}
		}
		_ = conn.Close()
		for name, owner := range ways {
			if user, err := owner(local, remote); err == nil {
				t.Errorf("%s, %s: a closed socket passed for user %d's", address, name, user)
			}
		}
	}
}
