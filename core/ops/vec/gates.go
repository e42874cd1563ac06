package vec

import "math"

// The activations multiply x by a distribution function of x, and keep their relative accuracy in the lower tail.

// Gelu takes the normal distribution.
func Gelu(x float64) float64 { return x * normal(x) }

// GeluSlope is its derivative.
func GeluSlope(x float64) float64 { return normal(x) + x*math.Exp(-x*x/2)*PeakDensity }

// GeluTanh is its approximation.
func GeluTanh(x float64) float64 { return x * Sigmoid(cubic(x, 1)) }

// GeluTanhSlope is the derivative of that.
func GeluTanhSlope(x float64) float64 { return logisticSlope(cubic(x, 1), cubic(x, 3)) }

// Silu takes the logistic distribution.
func Silu(x float64) float64 { return x * Sigmoid(x) }

// SiluSlope is its derivative.
func SiluSlope(x float64) float64 { return logisticSlope(x, x) }

// Softplus is log(1 + exp(x)).
func Softplus(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }

const (
	// PeakDensity is the normal density at 0.
	PeakDensity = 1 / (math.Sqrt2 * math.SqrtPi)
	// GeluTanh is x sigmoid(GeluLinear x + GeluCubic x³).
	GeluLinear = 4 * PeakDensity
	GeluCubic  = 0.044715 * GeluLinear
	// cubicMax is where that sigmoid has long been 0 or 1.
	cubicMax = 30
)

func normal(x float64) float64 { return math.Erfc(-x/math.Sqrt2) / 2 }

// cubic is GeluTanh's polynomial u, or with a factor of 3, x times its derivative.
func cubic(x, factor float64) float64 {
	x = max(min(x, cubicMax), -cubicMax)
	return x * (GeluLinear + factor*GeluCubic*x*x)
}

// logisticSlope is the derivative of x sigmoid(u), given x du/dx.
func logisticSlope(u, rate float64) float64 { return Sigmoid(u) * (1 + rate*Sigmoid(-u)) }
