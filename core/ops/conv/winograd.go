package conv

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Winograd's method gives a patch of 2×2 places of a 3×3 convolution with 16 products, in place of 36.
// Each of the 16 points of a transformed patch is a matrix product over the channels. Its transforms
// only add and halve, so it rounds about as the direct sum does; larger patches would not.
const (
	points, windowTaps = 16, 9
	// bandPatches is about how many patches are transformed at a time.
	bandPatches = 48
	// blockChannels is how many channels of a weight, or of its gradient, are transformed at a time.
	blockChannels = 64
	// These bound the scratch: patches times channels in one row, and channels times columns.
	mostInRow, mostInWeight = 1 << 15, 1 << 18
)

// transforms is the vector code of the method. A line holds a number for each of n channels, and n is a
// multiple of lanes. Distances are in elements, and apart is that from one point's line to the next.
type transforms struct {
	// input takes the 4×4 elements from each corner of a source with lanes, and gives adjacent lines of that many.
	input func(dst unsafe.Pointer, apart int, source unsafe.Pointer, corners []int, down int)
	// weight takes nine lines that are step apart, and weightBack, its transpose, gives nine adjacent ones.
	weight     func(dst unsafe.Pointer, apart int, taps unsafe.Pointer, step, n int)
	weightBack func(taps, src unsafe.Pointer, apart, n int)
	// result gives the lines with the numbers of a patch's places, and resultBack, its transpose, takes them.
	result     func(lines unsafe.Pointer, places *[4]int, src unsafe.Pointer, apart, n int)
	resultBack func(dst unsafe.Pointer, apart int, lines unsafe.Pointer, places *[4]int, n int)
}

// errNotFinite asks for the direct sum: the transforms subtract, and so turn infinities into NaNs.
var errNotFinite = errors.New("a sum is not finite")

// winograd is a convolution of one group and stride 1, by that method.
type winograd[T float] struct {
	*kernelSet
	source[T]
	images, columns int
	places, patches triple
	spoilt          atomic.Bool
}

// repays weighs the method's work against the direct sum's, in multiply-adds for each pair of channels.
var repays = func(places, patches, channels, columns float64) bool {
	const perChannel, perWeight = 12, 60 // what the transforms cost
	return points*(patches*(1+perChannel/channels+perChannel/columns)+perWeight) < 0.8*windowTaps*places
}

// winogradFor returns nil unless the method suits the layer, and is the faster when a weight is transformed for so many images.
func winogradFor[T float](l *layer, images int) *winograd[T] {
	k, ones := kernelsFor[T](), triple{1, 1, 1}
	flat := l.size[0] == 1 && l.places[0] == 1 && l.before[0] == 0 && min(l.before[1], l.before[2]) >= 0
	if k == nil || !flat || l.taps != (triple{1, 3, 3}) || l.stride != ones || l.dilation != ones || l.groups != 1 || l.inputs == 0 {
		return nil
	}
	patches := triple{1, ceilDiv(l.places[1], 2), ceilDiv(l.places[2], 2)}
	if max(patches[2], bandPatches) > mostInRow/max(l.inputs, 2*blockChannels) || l.outputs > mostInWeight/l.inputs ||
		!repays(float64(images*l.places.volume()), float64(images*patches.volume()), float64(l.inputs), float64(l.outputs)) {
		return nil
	}
	w := window{l.size, triple{1, 4, 4}, patches, triple{1, 2, 2}, ones, l.before}
	return &winograd[T]{
		kernelSet: k, source: source[T]{frame: w.frame(), groups: l.inputs, channels: 1, lanes: lanes},
		images: l.images, columns: l.outputs, places: l.places, patches: patches,
	}
}

func (g *winograd[T]) strips() []strip {
	var strips []strip
	width := stripWidth[T](g.columns)
	for column := 0; column < g.columns; column += width {
		count := min(width, g.columns-column)
		strips = append(strips, strip{column: column, count: count, width: roundUp(count, lanes)})
	}
	return strips
}

// band is some rows of patches, which may run on from one image into the next.
type band struct {
	// top and count say which places it has.
	top, count int
	// For each patch, corners has its offset in the source, and places the numbers of its
	// four within the band. One that is beyond the result's edge has the number count.
	corners []int
	places  [][4]int
}

// bandRows returns how many rows of patches make a band, so that threads get equal numbers of bands.
func (g *winograd[T]) bandRows(rows, threads int) int {
	return ceilDiv(rows, roundUp(ceilDiv(rows, max(bandPatches/g.patches[2], 1)), threads))
}

func (g *winograd[T]) band(w *workspace, first, end int) *band {
	height, width, down := g.places[1], g.places[2], g.steps()[1]
	placeOf := func(row int) int { return (row/g.patches[1]*height + row%g.patches[1]*2) * width }
	b := &w.band
	b.top, b.count, b.corners, b.places = placeOf(first), placeOf(end)-placeOf(first), b.corners[:0], b.places[:0]
	for row := first; row < end; row++ {
		y, start := row%g.patches[1]*2, placeOf(row)-b.top
		for x := 0; x < width; x += 2 {
			places := [4]int{start + x, start + x + 1, start + width + x, start + width + x + 1}
			if x+1 == width {
				places[1], places[3] = b.count, b.count
			}
			if y+1 == height {
				places[2], places[3] = b.count, b.count
			}
			b.corners, b.places = append(b.corners, row/g.patches[1]*g.image+y*down+x*lanes), append(b.places, places)
		}
	}
	return b
}

// stack holds a matrix for each point, whose rows are lines.
type stack[T float] struct {
	data         []T
	width, apart int
}

// stackIn has room for tiles that overhang, and keeps the points out of each other's places in a cache.
func stackIn[T float](part *[]uint64, rows, width int) stack[T] {
	apart := (roundUp(rows, tileRows)*width/lanes | 1) * lanes
	return stack[T]{sized[T](part, points*apart), width, apart}
}

func (s *stack[T]) line(row int) unsafe.Pointer { return address(s.data[row*s.width:]) }

// transformBand takes count channels from the first on. Its walks lead to a patch and to a channel.
func (g *winograd[T]) transformBand(w *workspace, b *band, first, count int) (v stack[T], patches, channels walk) {
	n, blocks, down := len(b.corners), ceilDiv(count, lanes), g.steps()[1]
	v = stackIn[T](&w.left, blocks*n, lanes)
	for i := range blocks {
		plane := g.data[(first/lanes+i)*g.plane:]
		_ = plane[b.corners[n-1]+3*down+4*lanes-1]
		g.input(v.line(i*n), v.apart, address(plane), b.corners, down)
	}
	return v, walk{once, once, once, {n, lanes}}, dense(loop{blocks, n * lanes}, lanes)
}

// multiply does b for each point, with that point's matrices.
func (g *winograd[T]) multiply(b block[T], sums, source, panels stack[T]) {
	for point := range points {
		b.sums, b.source, b.panel = sums.data[point*sums.apart:], source.data[point*source.apart:], panels.data[point*panels.apart:]
		b.multiplyByTiles(g.kernelSet)
	}
}

// blockOf takes the first rows and terms of two walks.
func blockOf[T float](w *workspace, s strip, rowWalk walk, rows int, termWalk walk, terms int) block[T] {
	b := block[T]{rows: w.listRows(&rowWalk, 0, rows), terms: sized[int](&w.terms, terms), count: rows, strip: s}
	termWalk.list(b.terms, 0, &w.runs)
	return b
}

// watch notes whether any of the sums is not finite.
func (g *winograd[T]) watch(sums []T) {
	if total, _ := g.sums(address(sums), address(sums), len(sums), 0, 0); !(math.Abs(float64(total)) <= math.MaxFloat32) {
		g.spoilt.Store(true)
	}
}

func (g *winograd[T]) outcome(ctx context.Context) error {
	if g.spoilt.Load() {
		return errNotFinite
	}
	return ctx.Err()
}

// convolve takes p's factor, whose taps are in reverse if flipped, and its epilogue. result gives that of some images.
func (g *winograd[T]) convolve(ctx context.Context, p product[T], x []T, flipped bool, result func(first, count int) matrices[T]) error {
	strips, channels := g.strips(), g.groups
	room := points * channels * strips[0].width
	buffer, err := tensor.New(tensor.DTypeOf[T](), tensor.Shape{len(strips), room + points*lanes})
	if err != nil {
		return err
	}
	defer buffer.Release()
	panels := func(i int) stack[T] {
		return stack[T]{tensor.Data[T](buffer)[i*(room+points*lanes):], strips[i].width, channels*strips[i].width + lanes}
	}
	blocks := ceilDiv(channels, blockChannels)
	withWorkspaces(ctx, len(strips)*blocks, 4, func(w *workspace, i int) {
		s, u, first := strips[i/blocks], panels(i/blocks), i%blocks*blockChannels
		count, tap, step := min(blockChannels, channels-first), 0, s.width
		if flipped {
			tap, step = windowTaps-1, -s.width
		}
		taps := sized[T](&w.panel, count*windowTaps*s.width)
		p.pack(w, taps, s, first*windowTaps, count*windowTaps)
		for c := range count {
			g.weight(u.line(first+c), u.apart, address(taps[(c*windowTaps+tap)*s.width:]), step, s.width)
		}
	})
	return inChunks(&g.source, x, g.images, func(first, count int) error {
		p.result = result(first, count)
		rows := count * g.patches[1]
		height := g.bandRows(rows, parallel.Threads())
		withWorkspaces(ctx, ceilDiv(rows, height), 1, func(w *workspace, i int) {
			b := g.band(w, i*height, min((i+1)*height, rows))
			v, byPatch, byChannel := g.transformBand(w, b, 0, channels)
			for j, s := range strips {
				m, sums := stackIn[T](&w.part, len(b.places), s.width), sized[T](&w.sums, (b.count+1)*s.width)
				g.multiply(blockOf[T](w, s, byPatch, len(b.places), byChannel, channels), m, v, panels(j))
				for patch := range b.places {
					g.result(address(sums), &b.places[patch], m.line(patch), m.apart, s.width)
				}
				g.watch(sums[:b.count*s.width])
				p.store(w, sums, s, b.top, b.count)
			}
		})
		return g.outcome(ctx)
	})
}

// weightGradient sets p's result. gradient gives the factor for some images.
func (g *winograd[T]) weightGradient(ctx context.Context, p product[T], x []T, gradient func(first, count int) matrices[T]) error {
	strips, channels := g.strips(), g.groups
	depth := roundUp(evenly(channels, min(blockChannels, ceilDiv(channels*len(strips), parallel.Threads()))), lanes)
	return inChunks(&g.source, x, g.images, func(first, count int) error {
		if p.factor = gradient(first, count); first > 0 {
			p.epilogue.addend = p.result.data
		}
		rows := count * g.patches[1]
		height := g.bandRows(rows, 1)
		withWorkspaces(ctx, ceilDiv(channels, depth)*len(strips), 1, func(w *workspace, i int) {
			s, channel := strips[i%len(strips)], i/len(strips)*depth
			n := min(depth, channels-channel)
			u := stackIn[T](&w.part, n, s.width)
			for row := 0; row < rows; row += height {
				b := g.band(w, row, min(row+height, rows))
				lines, z := sized[T](&w.sums, (b.count+1)*s.width), stackIn[T](&w.panel, len(b.places), s.width)
				p.pack(w, lines, s, b.top, b.count)
				clear(lines[b.count*s.width:])
				for patch := range b.places {
					g.resultBack(z.line(patch), z.apart, address(lines), &b.places[patch], s.width)
				}
				v, byPatch, byChannel := g.transformBand(w, b, channel, n)
				part := blockOf[T](w, s, byChannel, n, byPatch, len(b.places))
				part.adds = row > 0
				g.multiply(part, u, v, z)
			}
			sums := sized[T](&w.sums, n*windowTaps*s.width)
			for c := range n {
				g.weightBack(address(sums[c*windowTaps*s.width:]), u.line(c), u.apart, s.width)
			}
			g.watch(sums)
			p.store(w, sums, s, channel*windowTaps, n*windowTaps)
		})
		return g.outcome(ctx)
	})
}
