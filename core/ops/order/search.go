package order

import (
	"cmp"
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

// searchGrain is the number of binary searches that one thread takes.
const searchGrain = 2048

func bound(c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil || out.Size() == 0 {
		return err
	}
	table, values, upper := c.Args[0], c.Args[1], c.Name == "UpperBound"
	if d := table.DType(); d == tensor.Float32 && searchEven[float32](out, table, values, upper) ||
		d == tensor.Float64 && searchEven[float64](out, table, values, upper) {
		return nil
	}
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
	if len(rows) == n && n > 0 {
		searchMany(rows, wanted, c, upper, func(first int, _, places []uint64) {
			for i, place := range places {
				found.set(first+i, int(place))
			}
		})
		return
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

const (
	// cachedKeys is the longest table whose keys searchMany makes beforehand.
	cachedKeys  = 1 << 17
	searchBatch = 256
)

// searchMany is for searches in one row, which is not empty, as in a histogram. Their branches could not
// be foretold, so it has none, and takes each step for a batch of searches, whose loads overlap.
// It reports each batch: where that starts in wanted, its keys, and their places.
func searchMany[W word](row, wanted []W, c codec[uint64], upper bool, report func(first int, wants, places []uint64)) {
	var keys []uint64
	if len(row) <= min(len(wanted), cachedKeys) {
		keys = make([]uint64, len(row))
		encode(keys, row, 1, c)
	}
	inclusive := uint64(oneIf(upper))
	parallel.For(len(wanted), searchGrain, func(first, last int) {
		var wants, places [searchBatch]uint64
		for ; first < last; first += searchBatch {
			n := min(searchBatch, last-first)
			encode(wants[:n], wanted[first:], 1, c)
			if keys != nil {
				searchKeys(places[:n], wants[:n], keys, inclusive)
			} else {
				searchElements(places[:n], wants[:n], row, c, inclusive)
			}
			report(first, wants[:n], places[:n])
		}
	})
}

func searchKeys(places, wants, keys []uint64, inclusive uint64) {
	clear(places)
	// A search ends from its place to span further on.
	for span := uint64(len(keys)); span > 0; span /= 2 {
		step := (span + 1) / 2
		probes := keys[step-1:]
		for i, want := range wants {
			_, before := bits.Sub64(probes[places[i]], want, inclusive)
			places[i] += step & -before
		}
	}
}

// searchElements is searchKeys for a long row. That may be a piece of a table, and so first sets aside what lies beyond its ends.
func searchElements[W word](places, wants []uint64, row []W, c codec[uint64], inclusive uint64) {
	var within, at, keys [searchBatch]uint64
	var probes [searchBatch]W
	first, last, n := c.key(uint64(row[0])), c.key(uint64(row[len(row)-1])), 0
	for i, want := range wants {
		_, afterFirst := bits.Sub64(first, want, inclusive)
		_, afterLast := bits.Sub64(last, want, inclusive)
		places[i], within[n] = uint64(len(row))&-afterLast, uint64(i)
		n += int(afterFirst &^ afterLast)
	}
	for span := uint64(len(row)); span > 0; span /= 2 {
		step := (span + 1) / 2
		for i := range n {
			probes[i] = row[at[i]+step-1]
		}
		encode(keys[:n], probes[:], 1, c)
		for i, key := range keys[:n] {
			_, before := bits.Sub64(key, wants[within[i]], inclusive)
			at[i] += step & -before
		}
	}
	for i, place := range at[:n] {
		places[within[i]] = place
	}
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
	switch elements.DType().Size() {
	case 1:
		return isAmong[uint8](found, elements, members)
	case 2:
		return isAmong[uint16](found, elements, members)
	case 4:
		return isAmong[uint32](found, elements, members)
	}
	return isAmong[uint64](found, elements, members)
}

func isAmong[W word](found []bool, elements, members *tensor.Tensor) error {
	c, table := codecOf[uint64](members.DType(), ascending), tensor.Data[W](members)
	if len(table) == 0 {
		clear(found)
		return nil
	}
	if !slices.IsSortedFunc(table, func(a, b W) int { return cmp.Compare(c.key(uint64(a)), c.key(uint64(b))) }) {
		var w workspace
		defer w.release()
		ordered, err := w.sortedFlat(members, false)
		if err != nil {
			return err
		}
		table = tensor.Data[W](ordered)
	}
	searchMany(table, tensor.Data[W](elements), c, false, func(first int, wants, places []uint64) {
		for i, place := range places {
			member := uint64(table[min(int(place), len(table)-1)])
			found[first+i] = c.key(member) == wants[i] && !c.isNaN(member)
		}
	})
	return nil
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
