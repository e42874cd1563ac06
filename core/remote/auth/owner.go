package auth

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tensorwire/tensorwire/core/status"
)

// CheckOwner refuses a TCP connection unless a process of our user holds its other end.
func CheckOwner(ours, theirs net.Addr) error {
	const advice = "to serve others, start it with --credentials DIR, or with --insecure"
	user, err := ownerOf(endOf(theirs), endOf(ours))
	if err == nil && standsForStrangers(user) {
		err = errors.New("the user has no id in this namespace")
	}
	switch {
	case err != nil:
		return status.Errorf(status.Unauthenticated, "the worker serves its own user only, and cannot tell whose this connection is (%v); %s", err, advice)
	case user != os.Geteuid():
		return status.Errorf(status.Unauthenticated, "the worker serves its own user only; %s", advice)
	}
	return nil
}

func endOf(address net.Addr) netip.AddrPort {
	tcp, _ := address.(*net.TCPAddr)
	end := tcp.AddrPort()
	return netip.AddrPortFrom(end.Addr().Unmap().WithZone(""), end.Port())
}

// standsForStrangers reports whether the kernel shows under this id all the
// users that our user namespace does not map.
func standsForStrangers(user int) bool {
	overflow, err := os.ReadFile("/proc/sys/kernel/overflowuid")
	if err != nil {
		overflow = []byte("65534")
	}
	if strings.TrimSpace(string(overflow)) != strconv.Itoa(user) {
		return false
	}
	mapped, err := os.ReadFile("/proc/self/uid_map")
	return err == nil && !strings.Contains(string(mapped), " 4294967295")
}

// The kernel gives root as the owner of a socket that its process has closed, and the listener for
// a port with no such connection. So only an established socket that still has a file counts.
const established = 1

var errNoSocket = errors.New("no process of this host holds its other end")

// ownerOf returns the user of the socket that is bound to local and connected to remote.
func ownerOf(local, remote netip.AddrPort) (int, error) {
	if user, err := ownerByNetlink(local, remote); err == nil {
		return user, nil
	}
	return ownerInTables(local, remote) // slower, but sandboxes and small kernels have only these
}

// socketID, diagRequest and diagReply are the structures of linux/inet_diag.h.
type socketID struct {
	LocalPort, RemotePort [2]byte
	Local, Remote         [16]byte
	Interface             uint32
	Cookie                uint64
}

type diagRequest struct {
	Header                 unix.NlMsghdr
	Family, Protocol, _, _ uint8
	States                 uint32
	ID                     socketID
}

type diagReply struct {
	Header              unix.NlMsghdr
	Family, State, _, _ uint8
	ID                  socketID
	_, _, _             uint32
	User, Inode         uint32
}

func ownerByNetlink(local, remote netip.AddrPort) (int, error) {
	request := diagRequest{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, States: 1 << established}
	request.Header = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	if local.Addr().Is4() {
		request.Family = unix.AF_INET
	}
	id := &request.ID
	id.Cookie = ^uint64(0) // any
	binary.BigEndian.PutUint16(id.LocalPort[:], local.Port())
	binary.BigEndian.PutUint16(id.RemotePort[:], remote.Port())
	copy(id.Local[:], local.Addr().AsSlice())
	copy(id.Remote[:], remote.Addr().AsSlice())
	message, err := binary.Append(nil, binary.NativeEndian, request)
	if err != nil {
		return 0, err
	}

	kernel, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return 0, err
	}
	defer unix.Close(kernel)
	if err := unix.Sendto(kernel, message, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return 0, err
	}
	answer := make([]byte, 1024)
	n, from, err := unix.Recvfrom(kernel, answer, unix.MSG_DONTWAIT) // it answers within the send
	if err != nil {
		return 0, err
	}
	var reply diagReply
	_, err = binary.Decode(answer[:n], binary.NativeEndian, &reply)
	if sender, ok := from.(*unix.SockaddrNetlink); err != nil || !ok || sender.Pid != 0 ||
		reply.Header.Type != unix.SOCK_DIAG_BY_FAMILY || reply.State != established || reply.Inode == 0 {
		return 0, errNoSocket
	}
	return int(reply.User), nil
}

func ownerInTables(local, remote netip.AddrPort) (int, error) {
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		if table == "/proc/net/tcp6" { // which also has IPv6 sockets that dialed an IPv4 address
			local = netip.AddrPortFrom(netip.AddrFrom16(local.Addr().As16()), local.Port())
			remote = netip.AddrPortFrom(netip.AddrFrom16(remote.Addr().As16()), remote.Port())
		}
		wanted := fmt.Sprintf(": %s %s %02X ", tableForm(local), tableForm(remote), established)
		text, _ := os.ReadFile(table) // a missing table lists nothing
		_, rest, _ := strings.Cut(string(text), wanted)
		rest, _, _ = strings.Cut(rest, "\n")
		// The queues, the timer, retransmissions, the user, probes and the inode.
		if fields := strings.Fields(rest); len(fields) >= 6 && fields[5] != "0" {
			return strconv.Atoi(fields[3])
		}
	}
	return 0, errNoSocket
}

// tableForm writes an address as 32-bit words in the host's byte order.
func tableForm(end netip.AddrPort) string {
	var text []byte
	for address := end.Addr().AsSlice(); len(address) > 0; address = address[4:] {
		text = fmt.Appendf(text, "%08X", binary.NativeEndian.Uint32(address))
	}
	return fmt.Sprintf("%s:%04X", text, end.Port())
}
