package sgemm

// machine holds the vector code for one kind of CPU. The zero machine has none.
type machine struct {
	name string
	// A tile has tileRows rows, and as many vectors of lanes floats as its index in tiles, plus one.
	lanes, tileRows int
	tiles           []func(*tile)
	// pairTiles multiply pairs of bfloat16s. interleave makes such pairs of two rows, which are half of fromDown apart.
	pairTiles  []func(*tile)
	interleave func(*block)
	// hasTiny searches a block of pairs.
	hasTiny func(*block) bool
	// Conversions take multiples of unit columns, and transpositions multiples of unit rows, up to square.
	unit, square int
	// blockCells of the packed factor fill about half of the second cache.
	blockCells int
	// mostDepth bounds the cells of a running sum, and so its error.
	mostDepth int
	// kernels is by dtype.
	kernels [32]kernelSet
}

// kernelSet holds the vector code for one dtype.
type kernelSet struct {
	widen, transpose, narrow func(*block)
	// dots is by the number of rows, less one.
	dots   [dotRows]func(*dots)
	spread func(*spread)
}

var (
	// machines lists all that this CPU can run, and host is the best of them.
	machines = []machine{{name: "portable"}}
	host     = machines[0]
)

func offer(m machine) { machines, host = append(machines, m), m }
