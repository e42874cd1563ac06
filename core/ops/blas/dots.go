package blas

import "github.com/tensorwire/tensorwire/core/tensor"

// dotNames holds CBLAS's plain and conjugating dot products, by precision.
var dotNames = [...][4]string{{"sdot", "ddot", "cdotu_sub", "zdotu_sub"}, {"sdot", "ddot", "cdotc_sub", "zdotc_sub"}}

// Dots is many dot products, which cost far less in one call than as a Product each.
type Dots struct {
	// DType is Native, and Length from 1 to MaxDotLength.
	DType  tensor.DType
	Length int
	// X and Y hold a vector for each element of Out, XStep and YStep bytes apart.
	X, Y, Out    []byte
	XStep, YStep int
	ConjugateX   bool
}

// MaxDotLength is where a Product becomes as fast, and sums more accurately.
const MaxDotLength = 1 << 16

// RunDots computes the products on the caller's thread.
func (l *Library) RunDots(d *Dots) {
	routines := &l.dots[0]
	if d.ConjugateX {
		routines = &l.dots[1]
	}
	invokeDots(routines[precisions[d.DType]], d)
}
