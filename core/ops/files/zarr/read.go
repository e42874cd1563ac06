package zarr

import (
	"bytes"
	"io"
	"math"
	"slices"

	"github.com/tensorwire/tensorwire/core/ops/files"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// window says which elements of an array or chunk are wanted, and where they go.
type window struct {
	out  []byte
	at   int // of the first element
	axes []axis
}

// axis has rising indices, and the bytes between their places in the result.
type axis struct {
	files.Rows
	stride int
}

// windowOn wants some rows of an array, in C order.
func windowOn(out []byte, shape tensor.Shape, size int, rows files.Rows) window {
	w := window{out: out, axes: make([]axis, len(shape))}
	for i, n := range slices.Backward(shape) {
		w.axes[i] = axis{files.Rows{Step: 1, Count: n}, size}
		if i == 0 && rows.Step > 0 {
			w.axes[0].Rows = rows
		} else if i == 0 {
			w.at, w.axes[0] = (rows.Count-1)*size, axis{files.Rows{Start: rows.At(rows.Count - 1), Step: -rows.Step, Count: rows.Count}, -size}
		}
		size *= n
	}
	return w
}

func (w window) count() int {
	n := 1
	for _, a := range w.axes {
		n *= a.Count
	}
	return n
}

// eachChunk visits, in parallel, the chunks of a shape that hold wanted elements, each with its own window.
func (w window) eachChunk(job *files.Job, shape tensor.Shape, visit func(index []int, w window) error) error {
	touched, total := make([][]int, len(w.axes)), 1
	for i, a := range w.axes {
		for k := 0; k < a.Count; {
			chunk := a.At(k) / shape[i]
			some, _ := a.Between(chunk*shape[i], (chunk+1)*shape[i])
			touched[i], k = append(touched[i], chunk), k+some.Count
		}
		total *= len(touched[i])
	}
	return job.Each(total, func(n int) error {
		index, part := make([]int, len(w.axes)), window{w.out, w.at, slices.Clone(w.axes)}
		for i, a := range slices.Backward(w.axes) {
			index[i], n = touched[i][n%len(touched[i])], n/len(touched[i])
			some, before := a.Between(index[i]*shape[i], (index[i]+1)*shape[i])
			part.axes[i].Rows, part.at = some, part.at+before*a.stride
		}
		return visit(index, part)
	})
}

// run returns the part of the result that is a whole chunk of that shape, as it is stored, or nil if there is none.
func (w window) run(shape tensor.Shape, size int) []byte {
	for i, a := range slices.Backward(w.axes) {
		if a.Count != shape[i] || a.Count > 1 && a.stride != size {
			return nil
		}
		size *= a.Count
	}
	return w.out[w.at:][:size:size]
}

// copyFrom fills the window from a chunk of a shape, or from one element if shape is nil.
func (w window) copyFrom(chunk []byte, shape tensor.Shape, size int) {
	type loop struct{ count, from, to int }
	var loops []loop // the innermost first
	stride := size
	for i, a := range slices.Backward(w.axes) {
		l := loop{count: a.Count, to: a.stride}
		if shape != nil {
			l.from, chunk = a.Step*stride, chunk[a.Start*stride:]
			stride *= shape[i]
		}
		if n := len(loops) - 1; n >= 0 && l.from == loops[n].from*loops[n].count && l.to == loops[n].to*loops[n].count {
			loops[n].count *= l.count
		} else if l.count > 1 {
			loops = append(loops, l)
		}
	}
	var copyLoops func(loops []loop, at int, src []byte)
	copyLoops = func(loops []loop, at int, src []byte) {
		outer := loops[len(loops)-1]
		if len(loops) == 1 {
			files.CopyStrided(w.out, at, outer.to, src, outer.from, outer.count, size)
			return
		}
		for i := range outer.count {
			copyLoops(loops[:len(loops)-1], at+i*outer.to, src[i*outer.from:])
		}
	}
	copyLoops(append(loops, loop{count: 1}), w.at, chunk) // there may be no other loop
}

func (s *store) Read(job *files.Job, reads []files.Read) error {
	return job.Each(len(reads), func(i int) error {
		a := s.arrays[reads[i].Array]
		w := windowOn(reads[i].Out, a.Shape, a.DType.Size(), reads[i].Rows)
		r := reader{job: job, fill: a.fill, counts: true}
		return w.eachChunk(job, a.chunk.chunkShape(), func(index []int, w window) error {
			key := a.key(index)
			file, err := job.Root.OpenRegular(a.path + "/" + key)
			if files.IsAbsent(err) {
				r.missing(w)
				return nil
			}
			if err == nil {
				defer file.Close()
				err = r.read(a.chunk, file.SectionReader, w)
			}
			if !s.single {
				key = a.Name + "/" + key
			}
			return files.Explain(err, "chunk %.200q", key)
		})
	})
}

type reader struct {
	job    *files.Job
	fill   []byte
	counts bool // towards the job's progress
}

func (r reader) missing(w window) {
	w.copyFrom(r.fill, nil, len(r.fill))
	r.job.Advance(w.count() * len(r.fill))
}

// read fills a window from a stored chunk.
func (r reader) read(c *coding, stored *io.SectionReader, w window) error {
	w.axes = permuted(w.axes, c.order)
	if c.inner != nil {
		return r.readShard(c, stored, w)
	}
	size := c.dtype.Size()
	return r.job.WithScratch(int(stored.Size())+c.size(), func(scratch *files.Scratch) error {
		inPlace := w.run(c.shape, size)
		data, err := c.decode(stored, inPlace, scratch)
		if err != nil {
			return err
		}
		if files.Normalise(data, c.dtype, c.bigEndian); inPlace == nil {
			w.copyFrom(data, c.shape, size)
		}
		if r.counts {
			r.job.Advance(w.count() * size)
		}
		return nil
	})
}

// readShard reads only the inner chunks that are wanted, unless the shard is compressed as a whole.
func (r reader) readShard(c *coding, stored *io.SectionReader, w window) error {
	var scratch files.Scratch
	defer scratch.Release()
	if len(c.steps) > 0 {
		data, err := c.decode(stored, nil, &scratch)
		if err != nil {
			return err
		}
		stored = io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
	}
	indexShape, indexSize := c.index.chunkShape(), int64(c.index.bound(len(c.index.steps)))
	start := stored.Size() - indexSize
	if start < 0 {
		return damagedChunk("it is shorter than its index")
	}
	if c.indexAtStart {
		start = 0
	}
	index, err := tensor.New(tensor.Uint64, indexShape)
	if err != nil {
		return err
	}
	defer index.Release()
	all := windowOn(index.Bytes(), indexShape, 8, files.Rows{Step: 1, Count: indexShape[0]})
	if err := (reader{job: r.job}).read(c.index, io.NewSectionReader(stored, start, indexSize), all); err != nil {
		return files.Explain(err, "its index")
	}
	return w.eachChunk(r.job, c.inner.chunkShape(), func(inner []int, w window) error {
		place := 0
		for i, n := range inner {
			place = place*indexShape[i] + n
		}
		entry, size := tensor.Data[uint64](index)[2*place:], uint64(stored.Size())
		offset, length := entry[0], entry[1]
		switch {
		case offset == math.MaxUint64 && length == math.MaxUint64:
			r.missing(w)
			return nil
		case offset > size || length > size-offset:
			return damagedChunk("its index points beyond its end")
		}
		return r.read(c.inner, io.NewSectionReader(stored, int64(offset), int64(length)), w)
	})
}
