// Package rows serves kernels that work on a tensor's rows in float32 or float64, whatever floats it stores.
package rows

import (
	"runtime"
	"slices"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops/elementwise"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/ops/vec"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Of is a tensor of floats, seen as elements of type T.
type Of[T vec.Float] struct {
	t *tensor.Tensor
	// own is the elements, if they are Ts.
	own []T
	// Otherwise these convert them.
	read, write func(n int, out, in unsafe.Pointer)
}

// View returns t as Ts.
func View[T vec.Float](t *tensor.Tensor) Of[T] {
	if t.DType() == DType[T]() {
		return Of[T]{t: t, own: tensor.Data[T](t)}
	}
	return Of[T]{t: t, read: elementwise.Converter(t.DType(), DType[T]()), write: elementwise.Converter(DType[T](), t.DType())}
}

// DType returns that of T.
func DType[T vec.Float]() tensor.DType {
	if unsafe.Sizeof(T(0)) == 4 {
		return tensor.Float32
	}
	return tensor.Float64
}

// Converts reports whether the methods need their buffers.
func (r *Of[T]) Converts() bool { return r.read != nil }

// Read returns n elements, where they lie or else in the buffer.
func (r *Of[T]) Read(at, n int, buffer []T) []T {
	if r.read == nil {
		return r.own[at : at+n]
	}
	if n > 0 {
		r.read(n, unsafe.Pointer(&buffer[:n][0]), r.address(at, n))
	}
	return buffer[:n]
}

// Target returns where to compute n elements, which Commit must then be given.
func (r *Of[T]) Target(at, n int, buffer []T) []T {
	if r.read == nil {
		return r.own[at : at+n]
	}
	return buffer[:n]
}

// Commit stores what was computed in a Target.
func (r *Of[T]) Commit(at int, values []T) {
	if r.write != nil && len(values) > 0 {
		r.write(len(values), r.address(at, len(values)), unsafe.Pointer(&values[0]))
	}
}

// address panics unless the tensor has those elements.
func (r *Of[T]) address(at, n int) unsafe.Pointer {
	size := r.t.DType().Size()
	return unsafe.Pointer(&r.t.Bytes()[at*size : (at+n)*size][0])
}

// spareBytes of scratch may be set aside for threads that are only borrowed.
const spareBytes = 8 << 20

// For is parallel.For with so many Ts of scratch for each thread. It fails before any work is done, or not at all.
func For[T vec.Float](n, grain, scratch int, body func(lo, hi int, scratch []T)) error {
	if n == 0 {
		return nil
	}
	if scratch == 0 {
		parallel.For(n, grain, func(lo, hi int) { body(lo, hi, nil) })
		return nil
	}
	scratch, grain = Padded(scratch), max(grain, 1)
	threads := 1
	if n > grain {
		threads = min((n+grain-1)/grain, max(parallel.Threads(), min(runtime.GOMAXPROCS(0), spareBytes/DType[T]().Size()/scratch)))
	}
	memory, err := tensor.New(DType[T](), tensor.Shape{threads, scratch})
	if err != nil {
		return err
	}
	defer memory.Release()
	if threads == 1 {
		body(0, n, tensor.Data[T](memory))
		return nil
	}
	free := make(chan []T, threads)
	for part := range slices.Chunk(tensor.Data[T](memory), scratch) {
		free <- part
	}
	parallel.For(n, grain, func(lo, hi int) {
		part := <-free
		defer func() { free <- part }()
		body(lo, hi, part)
	})
	return nil
}

// Padded rounds a count of elements up to whole vectors of any width.
func Padded(n int) int { return (n + 15) &^ 15 }

// Offset returns where item i of a stack starts in an operand that is broadcast to that stack.
// The operand's items are its last itemRank axes, or as many as it has.
func Offset(i int, stack, operand tensor.Shape, itemRank int) (offset int) {
	lead := max(len(operand)-itemRank, 0)
	step := operand[lead:].Size()
	for axis := 1; axis <= lead; axis++ {
		n := stack[len(stack)-axis]
		if operand[lead-axis] != 1 {
			offset, step = offset+i%n*step, step*n
		}
		i /= n
	}
	return offset
}
