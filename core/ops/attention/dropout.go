package attention

import (
	"math"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Whether a weight is dropped follows from its query's seed and its key's position alone, by the
// SplitMix64 generator (Steele et al., 2014). So no mask is kept, and a mesh drops what one device does.
const (
	gamma, firstFactor, secondFactor = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
	firstShift, secondShift          = 30, 27
	// Each 64 bits decide two neighbours.
	drawBits = 32
)

type dropout struct {
	// A weight is kept if its draw is at least this, and is then multiplied by gain.
	least uint64
	gain  float64
}

func dropoutOf(op *ops.Op) dropout {
	rate := op.Attrs.Float("dropout")
	if rate == 1 {
		return dropout{1 << drawBits, 1}
	}
	return dropout{uint64(math.Ceil(rate * (1 << drawBits))), 1 / (1 - rate)}
}

// draw sets kept to 1 or 0 for n keys from first on, which is even. It may set one more.
func (d dropout) draw(kept *[keyBlock]byte, seed uint64, first, n int) {
	state, below := seed+uint64(first/2)*gamma, d.least-1
	for j := 0; j < n; j, state = j+2, state+gamma {
		z := (state ^ state>>firstShift) * firstFactor
		z = (z ^ z>>secondShift) * secondFactor
		high := z >> drawBits
		kept[j], kept[j+1] = byte((below-uint64(uint32(z)^uint32(high)))>>63), byte((below-high)>>63)
	}
}

// DropoutFactors is what an op of this package multiplies its weights by. It takes the seeds, the keys' positions, and the weights.
func DropoutFactors(b *ops.Builder, in []ops.Value) ops.Value {
	return dropoutOf(b.Of).factors(b, in[0], in[1], in[2])
}

// factors is draw in ops: it gives 0 or the gain, in the dtype of like, for the keys at those positions.
func (d dropout) factors(b *ops.Builder, seeds, positions, like ops.Value) ops.Value {
	unsigned := func(x ops.Value) ops.Value { return b.Cast(x, tensor.Uint64) }
	number := func(n uint64) ops.Value { return unsigned(b.Int(int64(n))) }
	shifted := func(z ops.Value, by uint64) ops.Value { return b.Op("RightShift", z, number(by)) }
	mixed := func(z ops.Value, by uint64) ops.Value { return b.Op("BitwiseXor", z, shifted(z, by)) }
	positions = unsigned(positions)
	z := b.Op("AddV2", unsigned(seeds), b.Op("Mul", shifted(positions, 1), number(gamma)))
	z = b.Op("Mul", mixed(z, firstShift), number(firstFactor))
	z = mixed(b.Op("Mul", mixed(z, secondShift), number(secondFactor)), drawBits)
	half := b.Op("Mul", b.Op("BitwiseAnd", positions, number(1)), number(drawBits))
	draws := b.Op("BitwiseAnd", b.Op("RightShift", z, half), number(1<<drawBits-1))
	return b.Where(b.Op("GreaterEqual", draws, number(d.least)), b.Like(like, d.gain), b.Like(like, 0))
}
