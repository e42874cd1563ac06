package order

import (
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// fewOf is how many times as long as k a row must be for a heap to beat sorting it.
const fewOf = 16

func init() {
	// TwArgLeast gives the first k positions of TwArgSort along the last axis.
	ops.Register(ops.Def{
		Name: "TwArgLeast", Inputs: "input:T, k:int64", Outputs: "indices:int64", Types: map[string]tensor.DTypeSet{"T": ordered},
		Shape: topKShape, Axes: func(c *ops.Call) *ops.Axes { return ops.Along(c, -1) },
		Kernel: func(c *ops.Call) error {
			indices, err := c.Alloc(0)
			if err != nil {
				return err
			}
			return firstPositions(indices, c.Args[0], ascending)
		},
		Decompose: func(b *ops.Builder, in []ops.Value) ops.Value {
			return b.Op("GatherV2", b.Op("TwArgSort", in[0]), b.Range(in[1]), b.Int(int64(len(in[0].Shape)-1)))
		},
	})
}

func topK(c *ops.Call) error {
	for i := range c.Out {
		if _, err := c.Alloc(i); err != nil {
			return err
		}
	}
	x, axis := c.Args[0], len(c.In[0].Shape)-1
	if err := firstPositions(c.Results[1], x, greatestFirst); err != nil {
		return err
	}
	n, k := x.Shape()[axis], c.Out[0].Shape[axis]
	for i := range c.Results[0].Size() {
		copyElement(c.Results[0], i, x, i/k*n+arg.At(c.Results[1], i))
	}
	return nil
}

// firstPositions fills each row of out with the first of the positions that would sort that row of x.
func firstPositions(out, x *tensor.Tensor, way direction) error {
	axis, size := len(x.Shape())-1, x.DType().Size()
	n, k, indices := x.Shape()[axis], out.Shape()[axis], indicesOf(out)
	switch {
	case out.Size() == 0:
		return nil
	case k > max(n/fewOf, 8):
	case size == 1:
		return firstFew[uint8, uint32](indices, x, k, way)
	case size == 2:
		return firstFew[uint16, uint32](indices, x, k, way)
	case size == 4:
		return firstFew[uint32, uint32](indices, x, k, way)
	default:
		return firstFew[uint64, uint64](indices, x, k, way)
	}
	order, err := sorted(x, axis, way, true)
	if err != nil {
		return err
	}
	defer order.Release()
	for i := range out.Size() {
		indices.set(i, int(tensor.Data[int64](order)[i/k*n+i%k]))
	}
	return nil
}

// firstFew passes over each row once, and keeps the best so far.
func firstFew[W word, K key](indices indexWriter, x *tensor.Tensor, k int, way direction) error {
	const block = 1024
	c, l := codecOf[K](x.DType(), way), lanesOf(x.Shape(), len(x.Shape())-1)
	return eachLanes(l, func(w *workspace, lo, hi int) {
		buffer, best := borrow[K](w, block), candidates[K](borrow[candidate[K]](w, k))
		for lane := lo; lane < hi && w.err == nil; lane++ {
			row := tensor.Data[W](x)[lane*l.n:][:l.n]
			for i := range best {
				best[i] = candidate[K]{c.key(K(row[i])), i}
			}
			for i := k/2 - 1; i >= 0; i-- {
				best.sink(i, best[i])
			}
			for first := k; first < l.n; first += block {
				keys := buffer[:min(block, l.n-first)]
				encode(keys, row[first:], 1, c)
				for i := firstBelow(keys, 0, best[0].key); i < len(keys); i = firstBelow(keys, i+1, best[0].key) {
					best.sink(0, candidate[K]{keys[i], first + i})
				}
			}
			for i := k - 1; i >= 0; i-- {
				indices.set(lane*k+i, best[0].position)
				best[:max(i, 1)].sink(0, best[i])
			}
		}
	})
}

// firstBelow returns the first position from i on whose key is below limit, or else the length.
func firstBelow[K key](keys []K, i int, limit K) int {
	for ; i+4 <= len(keys); i += 4 {
		if four := keys[i : i+4]; four[0] < limit || four[1] < limit || four[2] < limit || four[3] < limit {
			break
		}
	}
	for i < len(keys) && keys[i] >= limit {
		i++
	}
	return i
}

type candidate[K key] struct {
	key      K
	position int
}

func (a candidate[K]) after(b candidate[K]) bool {
	return a.key > b.key || a.key == b.key && a.position > b.position
}

// candidates is a heap whose root comes last in the order.
type candidates[K key] []candidate[K]

// sink puts c in the place of element i, or below it.
func (h candidates[K]) sink(i int, c candidate[K]) {
	for child := 2*i + 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1].after(h[child]) {
			child++
		}
		if !h[child].after(c) {
			break
		}
		h[i] = h[child]
	}
	h[i] = c
}
