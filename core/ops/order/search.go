package order

import (
	"math/bits"
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	for _, name := range []string{"LowerBound", "UpperBound"} {
		ops.Register(ops.Def{
			Name: name, Inputs: "sorted_inputs:T, values:T", Outputs: "output:out_type",
			Types:    map[string]tensor.DTypeSet{"T": ordered, "out_type": tensor.Indices},
			Defaults: ops.Attrs{"out_type": tensor.Int32},
			Shape:    boundShape, Kernel: bound, Axes: boundAxes,
		})
	}
	ops.Register(ops.Def{
		Name: "TwIsIn", Inputs: "elements:T, members:T", Outputs: "output:bool",
		Shape: ops.SameShape, Kernel: isIn, Decompose: isInBySearch,
		Axes: func(c *ops.Call) *ops.Axes {
			rank := len(c.In[0].Shape)
			labels := ops.Labels(rank + len(c.In[1].Shape))
			return &ops.Axes{In: [][]int{labels[:rank], labels[rank:]}, Out: [][]int{labels[:rank]}, Combine: "LogicalOr"}
		},
	})
	ops.Register(ops.Def{
		Name: "Where", Inputs: "input:T", Outputs: "index:int64",
		Shape: func(c *ops.Call) error {
			c.Out[0].Shape = tensor.Shape{tensor.Unknown, len(c.In[0].Shape)}
			return nil
		},
		Kernel: where, Shrinks: true,
	})
}

func boundShape(c *ops.Call) error {
	table, values := c.In[0].Shape, c.In[1].Shape
	if len(table) != 2 || len(values) != 2 || !table[:1].Compatible(values[:1]) {
		return status.Invalidf("needs two matrices with as many rows, not shapes %v and %v", table, values)
	}
	c.Out[0].Shape = values
	return checkFits(c.Out[0].DType, table[1])
}

// boundAxes divides the rows, the values, or the table, the counts in whose parts add up.
func boundAxes(c *ops.Call) *ops.Axes {
	rows := 0
	if c.In[0].Shape[0] != c.In[1].Shape[0] { // one is unknown, and the other must not be taken to broadcast
		rows = ops.Whole
	}
	return &ops.Axes{In: [][]int{{rows, 2}, {rows, 1}}, Out: [][]int{{rows, 1}}, Combine: "AddV2"}
}

// keysOf returns the ascending keys of a real tensor, valid until w is released.
func keysOf(w *workspace, x *tensor.Tensor) []uint64 {
	keys, c := borrow[uint64](w, x.Size()), codecOf[uint64](x.DType(), ascending)
	switch x.DType().Size() {
	case 1:
		encode(keys, tensor.Data[uint8](x), 1, c)
	case 2:
		encode(keys, tensor.Data[uint16](x), 1, c)
	case 4:
		encode(keys, tensor.Data[uint32](x), 1, c)
	default:
		encode(keys, tensor.Data[uint64](x), 1, c)
	}
	return keys
}

// searchGrain is the number of binary searches that one thread takes.
const searchGrain = 2048

func bound(c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil || out.Size() == 0 {
		return err
	}
	table, values, upper := c.Args[0], c.Args[1], c.Name == "UpperBound"
	switch table.DType().Size() {
	case 1:
		searchRows[uint8](out, table, values, upper)
	case 2:
		searchRows[uint16](out, table, values, upper)
	case 4:
		searchRows[uint32](out, table, values, upper)
	default:
		searchRows[uint64](out, table, values, upper)
	}
	return nil
}

// searchRows makes keys as it goes, so that a few searches do not read a whole table.
func searchRows[W word](out, table, values *tensor.Tensor, upper bool) {
	c, found := codecOf[uint64](table.DType(), ascending), indicesOf(out)
	rows, wanted, n, m := tensor.Data[W](table), tensor.Data[W](values), table.Shape()[1], values.Shape()[1]
	if len(rows) == n && 0 < n && n <= 8*m {
		var w workspace
		defer w.release()
		if keys := borrow[uint64](&w, n); w.err == nil { // or else the slower way, which needs no memory
			encode(keys, rows, 1, c)
			searchKeys(keys, wanted, c, upper, func(first int, _, places []uint64) {
				for i, place := range places {
					found.set(first+i, int(place))
				}
			})
			return
		}
	}
	parallel.For(len(wanted), searchGrain, func(first, last int) {
		for i := first; i < last; i++ {
			row, want := rows[i/m*n:][:n], c.key(uint64(wanted[i]))
			lo, hi := 0, n
			for lo < hi {
				middle := (lo + hi) >> 1
				if k := c.key(uint64(row[middle])); k < want || upper && k == want {
					lo = middle + 1
				} else {
					hi = middle
				}
			}
			found.set(i, lo)
		}
	})
}

// searchKeys is for many searches among the same keys, of which there must be some. Their branches could not
// be foretold, so it has none, and takes each step for a batch of searches, whose loads overlap.
// It reports each batch: where that starts in wanted, its keys, and their places.
func searchKeys[W word](keys []uint64, wanted []W, c codec[uint64], upper bool, report func(first int, wants, places []uint64)) {
	const batch = 128
	var inclusive uint64
	if upper {
		inclusive = 1
	}
	parallel.For(len(wanted), searchGrain, func(first, last int) {
		var wants, places [batch]uint64
		for ; first < last; first += batch {
			want := wants[:min(batch, last-first)]
			encode(want, wanted[first:], 1, c)
			clear(places[:])
			// A search ends from its place to span further on.
			for span := uint64(len(keys)); span > 0; span /= 2 {
				step := (span + 1) / 2
				probes := keys[step-1:]
				for i, w := range want {
					_, before := bits.Sub64(probes[places[i]], w, inclusive)
					places[i] += step & -before
				}
			}
			report(first, want, places[:len(want)])
		}
	})
}

func isIn(c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil {
		return err
	}
	elements, members, found := c.Args[0], c.Args[1], tensor.Data[bool](out)
	switch elements.DType() {
	case tensor.Complex64:
		isInSet(found, tensor.Data[complex64](elements), tensor.Data[complex64](members))
		return nil
	case tensor.Complex128:
		isInSet(found, tensor.Data[complex128](elements), tensor.Data[complex128](members))
		return nil
	}
	var w workspace
	defer w.release()
	table := keysOf(&w, members)
	if w.err == nil && !slices.IsSorted(table) {
		if spare := borrow[uint64](&w, len(table)); w.err == nil {
			run[uint64]{keys: table}.sort(run[uint64]{keys: spare})
		}
	}
	if w.err != nil {
		return w.err
	}
	table = slices.Compact(table)
	if codec := codecOf[uint64](members.DType(), ascending); codec.isFloat() {
		numbers, _ := slices.BinarySearch(table, codec.nan)
		table = table[:numbers]
	}
	switch size := elements.DType().Size(); {
	case len(table) == 0:
		clear(found)
	case size == 1:
		isAmong[uint8](found, elements, table)
	case size == 2:
		isAmong[uint16](found, elements, table)
	case size == 4:
		isAmong[uint32](found, elements, table)
	default:
		isAmong[uint64](found, elements, table)
	}
	return nil
}

func isAmong[W word](found []bool, elements *tensor.Tensor, table []uint64) {
	c := codecOf[uint64](elements.DType(), ascending)
	searchKeys(table, tensor.Data[W](elements), c, false, func(first int, wants, places []uint64) {
		for i, place := range places {
			found[first+i] = table[min(int(place), len(table)-1)] == wants[i]
		}
	})
}

func isInSet[T complex64 | complex128](found []bool, elements, members []T) {
	set := map[T]bool{}
	for _, member := range members {
		set[member] = true
	}
	for i, element := range elements {
		found[i] = set[element]
	}
}

func where(c *ops.Call) error {
	var w workspace
	defer w.release()
	x := c.Args[0]
	// The marks are a copy even for bools: borrowed memory could change between counting and listing.
	marks := borrow[uint8](&w, x.Size())
	if w.err != nil {
		return w.err
	}
	shape := x.Shape()
	out, err := c.AllocShape(0, tensor.Shape{markNonzero(marks, x), len(shape)})
	if err != nil || out.Size() == 0 {
		return err
	}
	coordinates, rank := tensor.Data[int64](out), len(shape)
	row := make([]int64, rank-1)
	for line := range slices.Chunk(marks, shape[rank-1]) {
		for column, mark := range line {
			if len(coordinates) < rank {
				return nil
			}
			// Writing every candidate and keeping the marked ones avoids a branch on the data.
			if rank > 1 {
				copy(coordinates, row)
			}
			coordinates[rank-1] = int64(column)
			coordinates = coordinates[int(mark)*rank:]
		}
		for axis := rank - 2; axis >= 0; axis-- {
			if row[axis]++; row[axis] < int64(shape[axis]) {
				break
			}
			row[axis] = 0
		}
	}
	return nil
}

// markNonzero sets marks to 1 where x is not zero and to 0 elsewhere, and counts the ones.
func markNonzero(marks []uint8, x *tensor.Tensor) (count int) {
	magnitude := ^uint64(0)
	switch dtype := x.DType(); {
	case dtype == tensor.Complex128:
		for i, z := range tensor.Data[complex128](x) {
			marks[i] = oneIf(z != 0)
			count += int(marks[i])
		}
		return count
	case dtype == tensor.Complex64:
		magnitude &^= 1<<63 | 1<<31
	case tensor.Floats.Has(dtype):
		magnitude &^= 1 << (8*dtype.Size() - 1)
	}
	switch x.DType().Size() {
	case 1:
		return markWords(marks, tensor.Data[uint8](x), magnitude)
	case 2:
		return markWords(marks, tensor.Data[uint16](x), magnitude)
	case 4:
		return markWords(marks, tensor.Data[uint32](x), magnitude)
	}
	return markWords(marks, tensor.Data[uint64](x), magnitude)
}

func markWords[W word](marks []uint8, x []W, magnitude uint64) (count int) {
	for i, bits := range x {
		mark := oneIf(bits&W(magnitude) != 0)
		marks[i] = mark
		count += int(mark)
	}
	return count
}

func oneIf(b bool) uint8 {
	if b {
		return 1
	}
	return 0
}
