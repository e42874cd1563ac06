package link

import (
	"io"
	"os"

	"github.com/tensorwire/tensorwire/core/remote/forks"
	"github.com/tensorwire/tensorwire/core/remote/shm"
	"github.com/tensorwire/tensorwire/core/remote/wire"
	"github.com/tensorwire/tensorwire/core/spill"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// On one host a tensor's pages may be lent in place of sending its bytes. The borrower says when it
// has unmapped them. A loan that it does not repay, as when the link closes, lasts for good: the
// lender then never writes to those pages again.

// lender returns a bulk lane's connection if pages may be lent over it, and otherwise nil.
func lender(conn io.ReadWriteCloser) *shm.Conn {
	if local, ok := conn.(*shm.Conn); ok && local.SameLimits {
		return local
	}
	return nil
}

// lend sends a message as a loan, and reports whether it could be one.
func (l *Link) lend(s *socket, m bulkMessage, from int) (bool, error) {
	conn := lender(s.conn)
	if conn == nil || m.again || from > 0 {
		return false, nil
	}
	file, end := m.tensor.Lend()
	if file == nil {
		return false, nil
	}
	defer file.Close()
	l.mu.Lock()
	b := &l.bulk
	if b.loans == nil {
		b.loans = map[uint64]func(){}
	}
	// A message that is sent again is another loan, since the first may be repaid at any time.
	b.lastLoan++
	number := b.lastLoan
	b.loans[number] = end
	l.mu.Unlock()
	_, err := conn.WriteWith(m.marked(wire.AppendUint([]byte{lentMark}, number)...), file)
	return true, err
}

func (l *Link) endLoan(number uint64) {
	l.mu.Lock()
	end := l.bulk.loans[number]
	delete(l.bulk.loans, number)
	l.mu.Unlock()
	if end != nil {
		end()
	}
}

// repay may be called with the link locked, since tensors are released then.
func (l *Link) repay(number uint64) {
	send := func(buffer []byte) { l.End(wire.AppendUint(append(buffer, byte(wire.Repaid)), number), Lazily) }
	if l.mu.TryLock() {
		send(l.control.queue)
	} else {
		go func() { send(l.Begin()) }()
	}
}

// offer is a loan that has arrived.
type offer struct {
	link   *Link
	number uint64
	file   *os.File // nil if this process could open no more
	taken  bool
}

func (l *Link) newOffer(s *socket, number uint64) *offer {
	o := &offer{link: l, number: number}
	if conn, ok := s.conn.(*shm.Conn); ok {
		o.file = conn.TakeFile()
	}
	return o
}

// allocator returns what makes the tensor, with its elements, or nil.
func (o *offer) allocator() tensor.Allocator {
	switch {
	case o.file == nil:
		return nil
	case tensor.MayAdopt():
		return o.adopt
	}
	return o.copy
}

func (o *offer) adopt(dtype tensor.DType, shape tensor.Shape) (*tensor.Tensor, error) {
	forked := forks.Count()
	t, err := tensor.Adopt(dtype, shape, o.file, func() {
		if forks.Count() == forked { // otherwise a child may still read them
			o.link.repay(o.number)
		}
	})
	o.taken = err == nil
	return t, err
}

func (o *offer) copy(dtype tensor.DType, shape tensor.Shape) (*tensor.Tensor, error) {
	t, err := tensor.New(dtype, shape)
	if err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(spill.Reader{From: io.NewSectionReader(o.file, 0, int64(len(t.Bytes())))}, t.Bytes()); err != nil {
		t.Release()
		return nil, err
	}
	return t, nil
}

func (o *offer) close() {
	if _ = o.file.Close(); !o.taken {
		o.link.repay(o.number)
	}
}
