package random

import (
	"math"
	"sync"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/ops/cloops"
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/ops/parallel"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

const (
	// chunk is how many elements are made at a time.
	chunk = 512
	grain = 16 * chunk
	// group is a number of elements that, whatever their kind, share no words with others.
	group = 4
)

// distribution fills out with a stream's elements from first on, which is a multiple of group.
type distribution func(out *tensor.Tensor, s stream, first int, within bounds)

// bounds is the range [low, high) of a draw of integers.
type bounds struct{ low, high int }

// boundsOf reads element i of the inputs minval and maxval, if there are any.
func boundsOf(given []*tensor.Tensor, i int) bounds {
	if len(given) == 0 {
		return bounds{}
	}
	return bounds{arg.At(given[0], i), arg.At(given[1], i)}
}

func (b bounds) empty() error {
	return status.Invalidf("there is no integer in [%d, %d)", b.low, b.high)
}

// wordsPer returns how many words make one of t's elements.
func wordsPer(t *tensor.Tensor) int { return max(t.DType().Size()/4, 1) }

// eachChunk calls body with the words of elements lo to hi, rounded up to whole blocks.
func eachChunk(out *tensor.Tensor, s stream, first int, body func(lo, hi int, words []uint32)) {
	per := wordsPer(out)
	parallel.For(out.Size(), grain, func(lo, end int) {
		room := make([]uint32, min(chunk, end-lo+3)*per)
		for ; lo < end; lo += chunk {
			hi := min(lo+chunk, end)
			words := room[:((hi-lo)*per+3)&^3]
			s.skip(uint64((first + lo) * per / 4)).read(words)
			body(lo, hi, words)
		}
	})
}

// unit32 and unit64 give a number in [0, 1) by filling the mantissa of one in [1, 2).
func unit32(word uint32) float32 { return math.Float32frombits(0x3f800000|word&0x7fffff) - 1 }

func unit64(words []uint32) float64 {
	return math.Float64frombits(0x3ff<<52|uint64(words[0]&0xfffff)<<32|uint64(words[1])) - 1
}

func uniform(out *tensor.Tensor, s stream, first int, _ bounds) {
	eachChunk(out, s, first, func(lo, hi int, words []uint32) {
		switch out.DType() {
		case tensor.Float32:
			for i, values := 0, tensor.Data[float32](out)[lo:hi]; i < len(values); i++ {
				values[i] = unit32(words[i])
			}
		case tensor.Float64:
			for i, values := 0, tensor.Data[float64](out)[lo:hi]; i < len(values); i++ {
				values[i] = unit64(words[2*i:])
			}
		default:
			values, steps := make([]float32, hi-lo), uint32(1)<<out.DType().FractionBits()
			for i := range values {
				values[i] = float32(words[i]&(steps-1)) / float32(steps)
			}
			out.Narrow(lo, values)
		}
	})
}

// polar returns the number whose logarithm gives the radius of the Box-Muller transform, and its angle.
// It takes two words, or four if per is 2.
func polar(words []uint32, per int) (u, turn float64) {
	if per == 2 {
		u, turn = unit64(words), 2*math.Pi*unit64(words[2:])
	} else {
		u, turn = float64(unit32(words[0])), float64(float32(2*math.Pi*float64(unit32(words[1]))))
	}
	if u < 1e-7 {
		u = 1e-7
	}
	return u, turn
}

// normalPair makes two standard normal numbers of those words.
func normalPair(words []uint32, per int) (float64, float64) {
	u, turn := polar(words, per)
	radius := math.Sqrt(-2 * math.Log(u))
	sin, cos := math.Sincos(turn)
	return radius * sin, radius * cos
}

var vectorLoops = sync.OnceValue(func() (loops struct{ log, sin, cos *cloops.Loop }) {
	of := func(name string) *cloops.Loop { return cloops.Best().Loop(name, "float64", 8, 8) }
	loops.log, loops.sin, loops.cos = of("Log"), of("Sin"), of("Cos")
	return loops
})

// normalPairs is normalPair for each two words, in vector code, and gives values that round to the same float32s.
func normalPairs(values []float64, words []uint32) {
	var logs, sines, cosines [chunk / 2]float64
	n, loops := len(values)/2, vectorLoops()
	for i := range n {
		logs[i], cosines[i] = polar(words[2*i:], 1)
	}
	loops.log.Run(n, unsafe.Pointer(&logs), unsafe.Pointer(&logs), nil, nil)
	loops.sin.Run(n, unsafe.Pointer(&sines), unsafe.Pointer(&cosines), nil, nil)
	loops.cos.Run(n, unsafe.Pointer(&cosines), unsafe.Pointer(&cosines), nil, nil)
	for i := range n {
		radius := math.Sqrt(-2 * logs[i])
		values[2*i], values[2*i+1] = radius*sines[i], radius*cosines[i]
		if nearTie(values[2*i]) || nearTie(values[2*i+1]) {
			values[2*i], values[2*i+1] = normalPair(words[2*i:], 1)
		}
	}
}

// nearTie reports whether x is so near the middle of two float32s that its last bits may choose between them.
func nearTie(x float64) bool {
	const dropped, margin = 1 << 29, 256
	return (math.Float64bits(x)-dropped/2+margin)%dropped < 2*margin
}

// store rounds values into out from element lo on.
func store(out *tensor.Tensor, lo int, values []float64) {
	switch out.DType() {
	case tensor.Float64:
		copy(tensor.Data[float64](out)[lo:], values)
	case tensor.Float32:
		for i, dst := 0, tensor.Data[float32](out)[lo:]; i < len(values); i++ {
			dst[i] = float32(values[i])
		}
	default:
		for i, value := range values {
			out.Narrow(lo+i, []float32{float32(value)})
		}
	}
}

func normal(out *tensor.Tensor, s stream, first int, _ bounds) {
	per := wordsPer(out)
	eachChunk(out, s, first, func(lo, hi int, words []uint32) {
		var values [chunk]float64
		if per == 1 && cloops.Best() != nil {
			normalPairs(values[:len(words)], words)
		} else {
			for i := 0; i < hi-lo; i += 2 {
				values[i], values[i+1] = normalPair(words[i*per:], per)
			}
		}
		store(out, lo, values[:hi-lo])
	})
}

// truncatedNormal redraws what lies beyond two standard deviations. Each run
// of elements has a stretch of the stream to itself, 64 blocks per element.
func truncatedNormal(out *tensor.Tensor, s stream, first int, _ bounds) {
	per := wordsPer(out)
	run := 4 / per
	parallel.For(out.Size(), grain, func(lo, hi int) {
		var words [4]uint32
		values := make([]float64, 0, 8)
		for ; lo < hi; lo, values = lo+run, values[:0] {
			for own := s.skip(uint64(first+lo) * 64); len(values) < run; own = own.skip(1) {
				own.read(words[:])
				for i := 0; i < len(words); i += 2 * per {
					x, y := normalPair(words[i:], per)
					for _, value := range [...]float64{x, y} {
						if math.Abs(value) < 2 {
							values = append(values, value)
						}
					}
				}
			}
			store(out, lo, values[:min(run, hi-lo)])
		}
	})
}

func fullIntegers(out *tensor.Tensor, s stream, first int, _ bounds) {
	per := wordsPer(out)
	eachChunk(out, s, first, func(lo, hi int, words []uint32) { copy(tensor.Data[uint32](out)[lo*per:hi*per], words) })
}

func integers(out *tensor.Tensor, s stream, first int, within bounds) {
	low, span := within.low, uint64(within.high-within.low)
	eachChunk(out, s, first, func(lo, hi int, words []uint32) {
		if out.DType() == tensor.Int32 {
			for i, values := 0, tensor.Data[int32](out)[lo:hi]; i < len(values); i++ {
				values[i] = int32(low) + int32(words[i]%uint32(span))
			}
			return
		}
		for i, values := 0, tensor.Data[int](out)[lo:hi]; i < len(values); i++ {
			values[i] = low + int(below(span, wide(words[2*i:]), s.skip(uint64(first+lo+i))))
		}
	})
}

// below reduces word to [0, span). A word in the last, incomplete run of span
// numbers would favour small results, so it is drawn again under other keys.
// TensorFlow keeps it, and so differs once in 2^64/span elements.
func below(span, word uint64, spare stream) uint64 {
	for word-word%span > -span {
		var words [4]uint32
		spare.key++
		spare.read(words[:])
		word = wide(words[:])
	}
	return word % span
}
