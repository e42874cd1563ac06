package lower

import (
	"fmt"
	"math"

	"github.com/tensorwire/tensorwire/core/hlo"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value { return fourier(c, c.In[0], c.In[0].Shape[c.In[0].Rank()-1]) }, "FFT", "IFFT")
	hlo.RegisterOne(func(c *hlo.Call) *hlo.Value {
		n := c.Ints(1)[0]
		return fourier(c, withLength(c.In[0], n), n)
	}, "RFFT")
	hlo.RegisterOne(toReals, "IRFFT")
	hlo.RegisterOne(pairedSpectrum, "TwPairedSpectrum")
}

// withLength crops the last axis, or pads it with zeros.
func withLength(x *hlo.Value, n int) *hlo.Value {
	return x.Pad(x.Like(0), hlo.Margin{After: n - x.Shape[x.Rank()-1]})
}

// fourier applies the transform that has the op's name.
func fourier(c *hlo.Call, x *hlo.Value, n int) *hlo.Value {
	return c.Emit("fft", c.Out(0), fmt.Sprintf("fft_type = #stablehlo<fft_type %s>, fft_length = %s", c.Op.Name, hlo.Array(n)), x)
}

// realAt says which of count frequencies from start on are real in the spectrum of a real signal of that length.
func realAt(c *hlo.Call, start, count, length int) (frequencies, isReal *hlo.Value) {
	frequencies = numbered(c, tensor.Shape{count}, 0).Add(c.Int(start))
	return frequencies, frequencies.Is(hlo.EQ, c.Int(0)).Or(frequencies.Add(frequencies).Is(hlo.EQ, c.Int(length)))
}

// toReals clears the imaginary parts that are to be ignored, which a GPU's library would read.
func toReals(c *hlo.Call) *hlo.Value {
	n := c.Ints(1)[0]
	re, im := withLength(c.In[0], n/2+1).Parts()
	_, isReal := realAt(c, 0, n/2+1, n)
	return fourier(c, hlo.Complex(re, isReal.Pick(im.Like(0), im)), n)
}

func pairedSpectrum(c *hlo.Call) *hlo.Value {
	last, period, inverse := c.In[1].Rank()-1, c.Attrs.Int("period"), c.Attrs.Bool("inverse")
	a, b := c.In[1].Convert(tensor.Complex128), conjugated(c.In[0].Convert(tensor.Complex128)).Reverse(last)
	frequencies, isReal := realAt(c, c.Attrs.Int("start"), a.Shape[last], period)
	angles := frequencies.Convert(tensor.Float64).Mul(hlo.Scalar(c.Builder, tensor.Float64, -2*math.Pi/float64(period)))
	turn := hlo.Complex(angles.Unary("sine"), angles.Unary("cosine").Unary("negate"))
	re, im := a.Parts()
	ends := hlo.Complex(frequencies.Is(hlo.EQ, c.Int(0)).Pick(re.Add(im), re.Sub(im)), angles.Like(0))
	halved := func(re, im *hlo.Value) *hlo.Value { return hlo.Complex(re.Mul(re.Like(0.5)), im.Mul(im.Like(0.5))) }
	if inverse {
		mirrored, _ := b.Parts()
		turn, ends = conjugated(turn), halved(re.Add(mirrored), re.Sub(mirrored))
	}
	return isReal.Pick(ends, halved(a.Add(b).Add(turn.Mul(a.Sub(b))).Parts())).Convert(c.DType(0))
}
