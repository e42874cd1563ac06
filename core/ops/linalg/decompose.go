package linalg

import (
	"math/cmplx"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// As in TensorFlow, singular values and Hermitian eigenvalues have the input's
// dtype even if it is complex, and an output that is not asked for is a scalar.
func init() {
	registerFactorisation(ops.Def{
		Name: "Qr", Inputs: "input:T", Outputs: "q:T, r:T", Defaults: ops.Attrs{"full_matrices": false},
		Shape: qrShape, Kernel: viaShortMatrix(qr, 0),
	})
	registerFactorisation(ops.Def{
		Name: "Svd", Inputs: "input:T", Outputs: "s:T, u:T, v:T",
		Defaults: ops.Attrs{"compute_uv": true, "full_matrices": false},
		Shape:    svdShape, Kernel: viaShortMatrix(svd, 1), Slow: true,
	})
	registerFactorisation(ops.Def{
		Name: "SelfAdjointEigV2", Inputs: "input:T", Outputs: "e:T, v:T", Defaults: ops.Attrs{"compute_v": true, "_upper": false},
		Shape: eigShape, Kernel: eigh, Slow: true,
	})
	registerFactorisation(ops.Def{
		Name: "Eig", Inputs: "input:T", Outputs: "e:Tout, v:Tout", Defaults: ops.Attrs{"compute_v": true},
		Shape: eigShape, Kernel: eig, Slow: true,
	})
}

const notConverged = "has a decomposition that did not converge"

// The sizes below take the min of two, which is Unknown if either is.

func qrShape(c *ops.Call) error {
	stack, m, n, err := matrices(c.In[0].Shape)
	k := min(m, n)
	if c.Attrs.Bool("full_matrices") {
		k = m
	}
	c.Out[0].Shape, c.Out[1].Shape = stacked(stack, m, k), stacked(stack, k, n)
	return err
}

func svdShape(c *ops.Call) error {
	stack, m, n, err := matrices(c.In[0].Shape)
	k := min(m, n)
	c.Out[0].Shape = stacked(stack, k)
	switch {
	case !c.Attrs.Bool("compute_uv"):
		c.Out[1].Shape, c.Out[2].Shape = tensor.Shape{}, tensor.Shape{}
	case c.Attrs.Bool("full_matrices"):
		c.Out[1].Shape, c.Out[2].Shape = stacked(stack, m, m), stacked(stack, n, n)
	default:
		c.Out[1].Shape, c.Out[2].Shape = stacked(stack, m, k), stacked(stack, n, k)
	}
	return err
}

func eigShape(c *ops.Call) error {
	if in, out := c.In[0].DType, c.Out[0].DType; in.Real() != out.Real() {
		return status.Errorf(status.DType, "Tout is %v, which has not the precision of %v", out, in)
	}
	stack, n, err := squareMatrices(c.In[0].Shape)
	c.Out[0].Shape, c.Out[1].Shape = stacked(stack, n), tensor.Shape{}
	if c.Attrs.Bool("compute_v") {
		c.Out[1].Shape = stacked(stack, n, n)
	}
	return err
}

// decompose allocates the outputs and calls body for each matrix. The bases
// of an empty matrix are identities.
func decompose(c *ops.Call, body func(i int, b backend, s *scratch) (fault string)) error {
	if err := allocAll(c); err != nil {
		return err
	}
	stack, _, _ := split(c.Args[0].Shape(), false)
	empty := c.Args[0].Size() == 0
	for _, out := range c.Results {
		if len(out.Shape()) == 0 {
			tensor.Clear(out.Bytes())
		} else if empty && out.Size() > 0 {
			for i := range stack.Size() {
				item(out, i).setIdentity()
			}
		}
	}
	if empty {
		return nil
	}
	return forEachMatrix(c, stack, func(i int, b backend, s *scratch) error {
		if fault := body(i, b, s); fault != "" {
			return BadMatrix(c.Attrs, stack, i, fault)
		}
		return nil
	})
}

// like returns a matrix for store to put into t.
func (s *scratch) like(t *tensor.Tensor) matrix {
	_, rows, columns := split(t.Shape(), false)
	return s.matrix(t.DType(), rows, columns)
}

func qr(c *ops.Call) error {
	return decompose(c, func(i int, b backend, s *scratch) string {
		a, q := s.load(c.Args[0], i), s.like(c.Results[0])
		b.qr(a, q)
		store(c.Results[0], i, q)
		store(c.Results[1], i, a)
		item(c.Results[1], i).keepLower()
		return ""
	})
}

func svd(c *ops.Call) error {
	vectors := c.Attrs.Bool("compute_uv")
	return decompose(c, func(i int, b backend, s *scratch) string {
		a := s.load(c.Args[0], i)
		values := s.matrix(a.dtype.Real(), min(a.rows, a.columns), 1)
		var u, vh matrix
		if vectors {
			u, vh = s.like(c.Results[1]), item(c.Results[2], i)
		}
		if !a.finite() {
			return NotFinite
		}
		if !b.svd(a, values, u, vh) {
			return notConverged
		}
		vectorItem(c.Results[0], i).setColumn(values)
		if vectors {
			store(c.Results[1], i, u)
			vh.conjugate()
		}
		return ""
	})
}

// eigh reads the lower triangle. With _upper it hands LAPACK the mirror image, which gives the vectors other signs.
func eigh(c *ops.Call) error {
	vectors, upper := c.Attrs.Bool("compute_v"), c.Attrs.Bool("_upper")
	return decompose(c, func(i int, b backend, s *scratch) string {
		a := s.load(c.Args[0], i)
		values := s.matrix(a.dtype.Real(), a.rows, 1)
		if a.keepLower(); !a.finite() {
			return NotFinite
		}
		if upper {
			lower := a
			a = s.like(c.Args[0])
			a.setTransposed(lower)
			a.conjugate()
		}
		if !b.eigh(a, values, vectors, upper) {
			return notConverged
		}
		vectorItem(c.Results[0], i).setColumn(values)
		if vectors {
			store(c.Results[1], i, a)
		}
		return ""
	})
}

func eig(c *ops.Call) error {
	wanted := c.Attrs.Bool("compute_v")
	return decompose(c, func(i int, b backend, s *scratch) string {
		a := s.load(c.Args[0], i)
		values := vectorItem(c.Results[0], i)
		var vectors matrix
		if wanted {
			vectors = s.like(c.Args[0])
		}
		if !a.isComplex() {
			values = s.matrix(a.dtype, a.rows, 2)
		}
		if !a.finite() {
			return NotFinite
		}
		if !b.eig(a, values, vectors) {
			return notConverged
		}
		if !a.isComplex() {
			unpackPairs(c, i, values, vectors)
		} else if wanted {
			store(c.Results[1], i, vectors)
		}
		return ""
	})
}

// unpackPairs stores what backend.eig gave for real matrix i as complex numbers.
func unpackPairs(c *ops.Call, i int, values, vectors matrix) {
	part := func(m matrix, row, column int) float64 { return real(m.at(row, column)) }
	outValues := vectorItem(c.Results[0], i)
	for j := range values.rows {
		outValues.set(j, 0, complex(part(values, j, 0), part(values, j, 1)))
	}
	if vectors.data == nil {
		return
	}
	out := item(c.Results[1], i)
	for j := 0; j < vectors.columns; j++ {
		paired := part(values, j, 1) != 0 && j+1 < vectors.columns
		for row := range vectors.rows {
			z := vectors.at(row, j)
			if paired {
				z = complex(real(z), part(vectors, row, j+1))
				out.set(j+1, row, cmplx.Conj(z))
			}
			out.set(j, row, z)
		}
		if paired {
			j++
		}
	}
}
