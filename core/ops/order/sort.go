// Package order holds the ops that sort, search and find distinct elements.
//
// Every sort is stable. The two zeros are equal, and NaNs come last in both
// directions. Complex numbers are ordered as in NumPy: by their real parts, then
// their imaginary ones.
package order

import (
	"cmp"
	"math"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

const ordered = tensor.Reals | tensor.Bools

func init() {
	for name, output := range map[string]string{"TwSort": "sorted:T", "TwArgSort": "indices:int64"} {
		ops.Register(ops.Def{
			Name: name, Inputs: "input:T", Outputs: output,
			Defaults: ops.Attrs{"axis": int64(-1), "descending": false},
			Shape: func(c *ops.Call) error {
				c.Out[0].Shape = c.In[0].Shape
				_, err := ops.Axis(c.Attrs.Int("axis"), len(c.In[0].Shape))
				return err
			},
			Kernel: laned{input: true, output: true}.denseIfUnwieldy(sortKernel), Decompose: sortInSteps,
			Axes: func(c *ops.Call) *ops.Axes { return ops.Along(c, c.Attrs.Int("axis")) },
		})
	}
	ops.Register(ops.Def{
		Name: "TopKV2", Inputs: "input:T, k:Tk", Outputs: "values:T, indices:index_type",
		Types:    map[string]tensor.DTypeSet{"T": ordered, "Tk": tensor.Indices, "index_type": tensor.Indices},
		Defaults: ops.Attrs{"sorted": true, "index_type": tensor.Int32},
		Shape:    topKShape, Kernel: topK,
		Axes: func(c *ops.Call) *ops.Axes { return ops.Along(c, -1) },
	})
}

func sortKernel(c *ops.Call) (err error) {
	axis, _ := ops.Axis(c.Attrs.Int("axis"), len(c.In[0].Shape))
	c.Results[0], err = sorted(c.Args[0], axis, directionOf(c.Attrs), c.Name == "TwArgSort")
	return err
}

// lanes describes the runs to be sorted: count of them, each of n elements that lie stride apart.
type lanes struct{ count, n, stride int }

func (l lanes) start(lane int) int { return lane/l.stride*l.n*l.stride + lane%l.stride }

// sorted returns x sorted along an axis, or the int64 positions that would sort it. The result is owned.
func sorted(x *tensor.Tensor, axis int, way direction, positions bool) (*tensor.Tensor, error) {
	dtype, shape := x.DType(), x.Shape()
	if positions {
		dtype = tensor.Int64
	}
	out, err := tensor.New(dtype, shape)
	if err != nil || x.Size() == 0 {
		return out, err
	}
	defer out.Release()
	l := lanesOf(shape, axis)
	switch {
	case x.DType() == tensor.Complex64:
		err = sortComplex[float32](out, x, l, way)
	case x.DType() == tensor.Complex128:
		err = sortComplex[float64](out, x, l, way)
	case x.DType().Size() == 1:
		err = sortReal[uint8, uint32](out, x, l, way, positions)
	case x.DType().Size() == 2:
		err = sortReal[uint16, uint32](out, x, l, way, positions)
	case x.DType().Size() == 4:
		err = sortReal[uint32, uint32](out, x, l, way, positions)
	default:
		err = sortReal[uint64, uint64](out, x, l, way, positions)
	}
	if err != nil {
		return nil, err
	}
	return out.Retain(), nil
}

// workspace lends temporary arrays, all of which release frees. After a failure err is set.
type workspace struct {
	held []*tensor.Tensor
	err  error
}

func borrow[T any](w *workspace, n int) []T {
	t, err := tensor.New(tensor.Uint8, tensor.Shape{n, int(unsafe.Sizeof(*new(T)))})
	if err != nil {
		w.err = err
		return nil
	}
	w.held = append(w.held, t)
	return tensor.Data[T](t)
}

func (w *workspace) release() {
	tensor.ReleaseAll(w.held)
	w.held = w.held[:0]
}

// eachLanes shares the lanes among threads.
func eachLanes(l lanes, do func(w *workspace, lo, hi int)) error {
	return withWorkspaces(l.count, bucketLength/l.n, do)
}

// withWorkspaces is parallel.For with a workspace for each range.
func withWorkspaces(n, grain int, do func(w *workspace, lo, hi int)) error {
	var failure atomic.Pointer[error]
	parallel.For(n, grain, func(lo, hi int) {
		var w workspace
		defer w.release()
		if do(&w, lo, hi); w.err != nil {
			failure.Store(&w.err)
		}
	})
	if err := failure.Load(); err != nil {
		return *err
	}
	return nil
}

func sortReal[W word, K key](out, x *tensor.Tensor, l lanes, way direction, positions bool) error {
	c, in := codecOf[K](x.DType(), way), tensor.Data[W](x)
	// Where it can, the output's own memory serves as one of the arrays.
	keysInOutput := !positions && l.stride == 1 && unsafe.Sizeof(W(0)) == unsafe.Sizeof(K(0))
	return eachLanes(l, func(w *workspace, lo, hi int) {
		if (keysInOutput || positions && l.stride == 1) && l.n > cacheLength && !x.Borrowed() {
			for start := lo * l.n; start < hi*l.n && w.err == nil; start += l.n {
				if positions {
					w.err = longPositions(tensor.Data[uint64](out)[start:][:l.n], in[start:][:l.n], c)
				} else {
					w.err = longValues(tensor.Data[W](out)[start:], tensor.Data[K](out)[start:][:l.n], in[start:][:l.n], c)
				}
			}
			return
		}
		var r, spare run[K]
		if spare.keys = borrow[K](w, l.n); !keysInOutput {
			r.keys = borrow[K](w, l.n)
		}
		if positions {
			if spare.order = borrow[int64](w, l.n); l.stride > 1 {
				r.order = borrow[int64](w, l.n)
			}
		}
		for lane := lo; lane < hi && w.err == nil; lane++ {
			start := l.start(lane)
			if positions {
				sortPositions(tensor.Data[int64](out)[start:], in[start:], l.stride, c, r, spare)
				continue
			}
			if keysInOutput {
				r.keys = tensor.Data[K](out)[start:][:l.n]
			}
			sortValues(tensor.Data[W](out)[start:], in[start:], l.stride, c, r, spare)
		}
	})
}

func encodeLane[W word, K key](keys []K, x []W, stride int, c codec[K]) bool {
	if len(keys) <= grain {
		return encode(keys, x, stride, c)
	}
	var lossy atomic.Bool
	parallel.For(len(keys), grain, func(lo, hi int) {
		if encode(keys[lo:hi], x[lo*stride:], stride, c) {
			lossy.Store(true)
		}
	})
	return lossy.Load()
}

func sortValues[W word, K key](out, x []W, stride int, c codec[K], r, spare run[K]) {
	keys := r.keys
	lossy := encodeLane(keys, x, stride, c)
	r.sort(spare)
	var zeros, nans int
	if lossy {
		zeros, nans = c.specials(keys)
	}
	if len(keys) <= grain {
		decode(out, stride, keys, c)
	} else {
		parallel.For(len(keys), grain, func(lo, hi int) { decode(out[lo*stride:], stride, keys[lo:hi], c) })
	}
	if lossy {
		restore(out, stride, x, lanes{1, len(keys), stride}, zeros, nans, c)
	}
}

func sortPositions[W word, K key](out []int64, x []W, stride int, c codec[K], r, spare run[K]) {
	encodeLane(r.keys, x, stride, c)
	if stride == 1 {
		r.order = out[:len(r.keys)]
	}
	for i := range r.order {
		r.order[i] = int64(i)
	}
	r.sort(spare)
	if stride > 1 {
		for i, position := range r.order {
			out[i*stride] = position
		}
	}
}

func sortComplex[F float32 | float64](out, x *tensor.Tensor, l lanes, way direction) error {
	nanRank := func(z [2]F) (rank int) {
		for _, part := range z {
			if rank *= 2; math.IsNaN(float64(part)) {
				rank++
			}
		}
		return rank
	}
	sign := 1
	if way != ascending {
		sign = -1
	}
	return eachLanes(l, func(w *workspace, lo, hi int) {
		order := borrow[int64](w, l.n)
		for lane := lo; lane < hi && w.err == nil; lane++ {
			start := l.start(lane)
			in := tensor.Data[[2]F](x)[start:]
			for i := range order {
				order[i] = int64(i)
			}
			slices.SortFunc(order, func(i, j int64) int {
				a, b := in[int(i)*l.stride], in[int(j)*l.stride]
				return cmp.Or(nanRank(a)-nanRank(b), sign*cmp.Compare(a[0], b[0]), sign*cmp.Compare(a[1], b[1]), cmp.Compare(i, j))
			})
			for i, position := range order {
				if out.DType() == tensor.Int64 {
					tensor.Data[int64](out)[start+i*l.stride] = position
				} else {
					tensor.Data[[2]F](out)[start+i*l.stride] = in[int(position)*l.stride]
				}
			}
		}
	})
}

// indexWriter fills an int32 or int64 tensor.
type indexWriter struct {
	narrow []int32
	wide   []int64
}

func indicesOf(t *tensor.Tensor) indexWriter {
	if t.DType() == tensor.Int32 {
		return indexWriter{narrow: tensor.Data[int32](t)}
	}
	return indexWriter{wide: tensor.Data[int64](t)}
}

func (w indexWriter) set(i, value int) {
	if w.narrow != nil {
		w.narrow[i] = int32(value)
	} else {
		w.wide[i] = int64(value)
	}
}

func checkFits(dtype tensor.DType, n int) error {
	if dtype == tensor.Int32 && n > math.MaxInt32 {
		return status.Invalidf("positions among %d elements do not fit int32", n)
	}
	return nil
}

func topKShape(c *ops.Call) error {
	in := c.In[0].Shape
	if len(in) == 0 || len(c.In[1].Shape) != 0 {
		return status.Invalidf("needs an input of rank 1 or more and a scalar k, not shapes %v and %v", in, c.In[1].Shape)
	}
	n, k := in[len(in)-1], tensor.Unknown
	if given, known := c.In[1].Ints(); known {
		if k = given[0]; k < 0 || n >= 0 && k > n {
			return status.Invalidf("cannot take %d elements along the last axis of shape %v", k, in)
		}
	}
	for i := range c.Out {
		c.Out[i].Shape = slices.Concat(in[:len(in)-1], tensor.Shape{k})
	}
	return checkFits(c.Out[len(c.Out)-1].DType, n)
}

func copyElement(dst *tensor.Tensor, to int, src *tensor.Tensor, from int) {
	size := src.DType().Size()
	copy(dst.Bytes()[to*size:], src.Bytes()[from*size:][:size])
}
