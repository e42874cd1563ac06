package reduce

import (
	"github.com/tensorwire/tensorwire/core/ops/cloops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// The loops of cloops take over the runs and rows that are long enough for them.

func (t *familyTable) compile(set *cloops.Set) {
	for i := range t {
		f, d := &t[i], tensor.DType(i)
		if f.find == nil {
			continue
		}
		name, size := d.String(), d.Size()
		f.argGreatest, f.argLeast = set.Fold("ArgMaxRuns", name), set.Fold("ArgMinRuns", name)
		if d == tensor.Bool {
			f.greatest.compileRuns(set.Fold("AnyRuns", name))
			f.least.compileRuns(set.Fold("AllRuns", name))
			name = tensor.Uint8.String()
		} else {
			f.add.compile(set, "Add", name)
			f.multiply.compile(set, "Multiply", name)
			f.greatest.compileRuns(set.Fold("MaxRuns", name))
			f.least.compileRuns(set.Fold("MinRuns", name))
		}
		if set != nil && tensor.Floats.Has(d) {
			f.add.block = 4096 / size // which gives each accumulator 16 terms
		} else if set != nil && d != tensor.Bool {
			f.add.block = anyLength
		}
		f.greatest.compileRows(set, "Max", name)
		f.least.compileRows(set, "Min", name)
		if find := set.Fold("Find", name); find != 0 {
			f.findLong = func(dst []int64, x, values []byte, n int) {
				find.Run(tensor.BytesOf(dst), x[:len(dst)*n*size], values[:len(dst)*size], len(dst), n, 0)
			}
		}
	}
}

func (f *folder) compile(set *cloops.Set, name, dtype string) {
	f.compileRuns(set.Fold(name+"Runs", dtype))
	f.compileRows(set, name, dtype)
}

func (f *folder) compileRuns(fold cloops.Fold) {
	short, size := f.runs, len(f.identity)
	if fold == 0 {
		return
	}
	f.runs = func(dst, x []byte, n int) {
		if n < cloops.Unit {
			short(dst, x, n)
		} else {
			fold.Run(dst, x[:len(dst)*n], nil, len(dst)/size, n, 0)
		}
	}
}

func (f *folder) compileRows(set *cloops.Set, name, dtype string) {
	fold, narrow, size := set.Fold(name+"Rows", dtype), f.rows, len(f.identity)
	if fold == 0 {
		return
	}
	f.longRows = set.Fold(name+"LongRows", dtype)
	f.rows = func(dst, x []byte, n, stride int) {
		if len(dst) < cloops.Unit*size {
			narrow(dst, x, n, stride)
		} else {
			fold.Run(dst, x[:(n-1)*stride*size+len(dst)], nil, len(dst)/size, n, stride)
		}
	}
}

// compiled returns t with the set's loops of that name, for elements of dtype d.
func (t totaller) compiled(set *cloops.Set, name string, d tensor.DType) totaller {
	runs, rows, size, faster := set.Fold(name+"Runs", d.String()), set.Fold(name+"Rows", d.String()), d.Size(), t
	if runs != 0 {
		faster.runs = func(dst []int64, x []byte, n int) {
			if n < cloops.Unit {
				t.runs(dst, x, n)
			} else {
				runs.Run(tensor.BytesOf(dst), x[:len(dst)*n*size], nil, len(dst), n, 0)
			}
		}
	}
	if rows != 0 {
		faster.rows = func(dst []int64, x []byte, n, stride int) {
			whole := len(dst) &^ (cloops.Unit - 1)
			if rows.Run(tensor.BytesOf(dst), x[:((n-1)*stride+whole)*size], nil, whole, n, stride); whole < len(dst) {
				t.rows(dst[whole:], x[whole*size:], n, stride)
			}
		}
	}
	return faster
}
