package wire

import (
	"encoding/binary"

	"google.golang.org/protobuf/proto"

	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Decoder reads items. After the first fault it gives zero values, and Err
// reports it. It allocates in proportion to the bytes that it is given.
type Decoder struct {
	rest []byte
	err  error
}

// NewDecoder reads data, which the byte slices that it returns share.
func NewDecoder(data []byte) Decoder { return Decoder{rest: data} }

// More reports whether another item follows.
func (d *Decoder) More() bool { return len(d.rest) > 0 }

// Err returns the first fault.
func (d *Decoder) Err() error { return d.err }

// Fail notes a fault and ends the reading.
func (d *Decoder) Fail(what string) {
	if d.err == nil {
		d.err = status.Invalidf("malformed item: %s", what)
	}
	d.rest = nil
}

func (d *Decoder) take(n uint64) []byte {
	if n > uint64(len(d.rest)) {
		d.Fail("it is cut short")
		return nil
	}
	data := d.rest[:n]
	d.rest = d.rest[n:]
	return data
}

// Byte reads a byte.
func (d *Decoder) Byte() byte {
	if data := d.take(1); data != nil {
		return data[0]
	}
	return 0
}

// Uint reads a varint.
func (d *Decoder) Uint() uint64 {
	n, length := binary.Uvarint(d.rest)
	if length <= 0 {
		d.Fail("bad number")
		return 0
	}
	d.rest = d.rest[length:]
	return n
}

// Count reads how many entries follow, each of a byte at least.
func (d *Decoder) Count() int {
	n := d.Uint()
	if n > uint64(len(d.rest)) {
		d.Fail("it is cut short")
		return 0
	}
	return int(n)
}

// Bytes reads what AppendBytes wrote.
func (d *Decoder) Bytes() []byte { return d.take(d.Uint()) }

// Text is Bytes as a string.
func (d *Decoder) Text() string { return string(d.Bytes()) }

// Message reads what AppendMessage wrote.
func (d *Decoder) Message(m proto.Message) {
	if err := proto.Unmarshal(d.Bytes(), m); err != nil {
		d.Fail(err.Error())
	}
}

// Shape reads what AppendShape wrote.
func (d *Decoder) Shape() tensor.Shape {
	rank := d.Count()
	if rank > tensor.MaxRank {
		d.Fail("rank over the limit")
		return nil
	}
	shape := make(tensor.Shape, rank)
	for i := range shape {
		if shape[i] = int(d.Uint()); shape[i] < 0 {
			d.Fail("negative size")
			return nil
		}
	}
	return shape
}

// Layout reads what AppendLayout wrote, and also gives the bytes that such a tensor takes.
func (d *Decoder) Layout() (tensor.DType, tensor.Shape, int) {
	dtype, shape := tensor.DType(d.Byte()), d.Shape()
	size, err := tensor.ByteSize(dtype, shape)
	if err != nil {
		d.Fail(err.Error())
	}
	return dtype, shape, size
}

// Tensor reads what AppendTensor wrote. Lack of memory is an error, but no fault of the stream.
func (d *Decoder) Tensor() (*tensor.Tensor, error) {
	dtype, shape, size := d.Layout()
	data := d.take(uint64(size))
	if d.err != nil {
		return nil, d.err
	}
	return tensor.FromBytes(dtype, shape, data)
}

// Error reads what AppendError wrote.
func (d *Decoder) Error() error {
	return &status.Error{
		Code: status.Code(d.Uint()), Msg: d.Text(), Op: d.Text(), Device: d.Text(), Site: int64(d.Uint()), Origin: d.Uint(),
	}
}

// Address reads what AppendAddress wrote.
func (d *Decoder) Address() (step uint64, key rendezvous.Key) {
	return d.Uint(), rendezvous.Key{Name: d.Text(), Frame: d.Uint(), Iteration: int64(d.Uint())}
}
