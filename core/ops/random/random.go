package random

import (
	"math"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/tensorwire/tensorwire/core/ops"
	_ "github.com/tensorwire/tensorwire/core/ops/index" // shuffle gathers
	"github.com/tensorwire/tensorwire/core/ops/internal/arg"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// TensorFlow's numbers for the algorithms that we have.
const (
	philox     = 1
	autoSelect = 3
)

const keyed = "key:uint64, counter:uint64, alg:int32"

func init() {
	types := func(dtypes tensor.DTypeSet) map[string]tensor.DTypeSet {
		return map[string]tensor.DTypeSet{"dtype": dtypes, "Tout": dtypes, "Tshape": tensor.Indices, "T": tensor.Indices}
	}
	floats, ints := types(tensor.Floats), types(tensor.Indices)
	single, seeds := ops.Attrs{"dtype": tensor.Float32}, ops.Attrs{"seed": int64(0), "seed2": int64(0)}
	for _, def := range []ops.Def{
		{Name: "StatelessRandomUniformV2", Types: floats, Defaults: single},
		{Name: "StatelessRandomNormalV2", Types: floats, Defaults: single},
		{Name: "StatelessTruncatedNormalV2", Types: floats, Defaults: single},
		{Name: "StatelessRandomUniformIntV2", Inputs: ", minval:dtype, maxval:dtype", Types: ints},
		{
			Name: "StatelessRandomUniformFullIntV2", Types: types(tensor.Indices | 1<<tensor.Uint32 | 1<<tensor.Uint64),
			Defaults: ops.Attrs{"dtype": tensor.Uint64},
		},
	} {
		def.Inputs, def.Outputs = "shape:Tshape, "+keyed+def.Inputs, "output:dtype"
		def.Shape, def.Kernel = statelessShape, stateless(distributions[def.Name])
		ops.Register(def)
	}
	for _, def := range []ops.Def{
		{Name: "RandomUniform", Outputs: "output:dtype", Types: floats, Kernel: stateful(uniform)},
		{Name: "RandomStandardNormal", Outputs: "output:dtype", Types: floats, Kernel: stateful(normal)},
		{Name: "TruncatedNormal", Outputs: "output:dtype", Types: floats, Kernel: stateful(truncatedNormal)},
		{Name: "RandomUniformInt", Inputs: ", minval:Tout, maxval:Tout", Outputs: "output:Tout", Types: ints, Kernel: stateful(integers)},
	} {
		def.Inputs, def.Defaults, def.Stateful, def.Draws = "shape:T"+def.Inputs, seeds, true, true
		def.Shape = func(c *ops.Call) error { return drawShape(c, c.In[1:]) }
		ops.Register(def)
	}
	ops.Register(ops.Def{
		Name: "StatelessRandomGetKeyCounter", Inputs: "seed:Tseed", Outputs: "key:uint64, counter:uint64",
		Types: arg.Indices("Tseed"), Shape: keyCounterShape, Kernel: keyCounter,
	})
	ops.Register(ops.Def{
		Name: "StatelessShuffle", Inputs: "value:T, " + keyed, Outputs: "output:T", Shape: shuffleShape, Kernel: shuffle,
	})
}

// drawShape is given the inputs minval and maxval, or none.
func drawShape(c *ops.Call, limits []ops.Spec) (err error) {
	if c.Out[0].Shape, err = arg.Shape(c.In[0], "shape"); err != nil || len(limits) == 0 {
		return err
	}
	low, lowKnown, err := arg.Int(limits[0], "minval")
	if err != nil {
		return err
	}
	high, highKnown, err := arg.Int(limits[1], "maxval")
	if lowKnown && highKnown && low >= high && c.Out[0].Shape.Size() > 0 {
		return bounds{low, high}.empty()
	}
	return err
}

// checkKey checks inputs 1 to 3.
func checkKey(in []ops.Spec) error {
	if key, counter := in[1].Shape, in[2].Shape; !key.Compatible(tensor.Shape{1}) || !counter.Compatible(tensor.Shape{2}) {
		return status.Invalidf("the key and counter must have shapes (1,) and (2,), not %v and %v", key, counter)
	}
	alg, known, err := arg.Int(in[3], "alg")
	if known && alg != philox && alg != autoSelect {
		return status.Errorf(status.Unimplemented, "algorithm %d is not supported, only Philox", alg)
	}
	return err
}

func statelessShape(c *ops.Call) error {
	if err := checkKey(c.In); err != nil {
		return err
	}
	return drawShape(c, c.In[4:])
}

// keyedStream reads key i of args 1 and 2.
func keyedStream(args []*tensor.Tensor, i int) stream {
	counter := tensor.Data[uint64](args[2])
	return stream{key: tensor.Data[uint64](args[1])[i], low: counter[2*i], high: counter[2*i+1]}
}

func stateless(draw distribution) func(*ops.Call) error {
	return func(c *ops.Call) error {
		out, err := c.Alloc(0)
		if err == nil {
			draw(out, keyedStream(c.Args, 0), 0, boundsOf(c.Args[4:], 0))
		}
		return err
	}
}

// stateful draws a fresh stream for each call, or with seeds goes on along theirs.
func stateful(draw distribution) func(*ops.Call) error {
	return func(c *ops.Call) error {
		out, err := c.Alloc(0)
		if err != nil {
			return err
		}
		s := stream{key: uint64(c.Attrs.Int("seed")), high: uint64(c.Attrs.Int("seed2"))}
		if s == (stream{}) {
			s = stream{key: rand.Uint64(), high: rand.Uint64()}
		} else {
			blocks := uint64(out.Size()) * 256
			s = s.skip(blocksUsed(c.Op).Add(blocks) - blocks)
		}
		draw(out, s, 0, boundsOf(c.Args[1:], 0))
		return nil
	}
}

// positions maps each bound op with seeds to its place in its stream, for as long as the op lives.
var positions sync.Map

func blocksUsed(op *ops.Op) *atomic.Uint64 {
	key := weak.Make(op)
	position, known := positions.LoadOrStore(key, new(atomic.Uint64))
	if !known {
		runtime.AddCleanup(op, positions.Delete, any(key))
	}
	used, _ := position.(*atomic.Uint64)
	return used
}

func keyCounterShape(c *ops.Call) error {
	if !c.In[0].Shape.Compatible(tensor.Shape{2}) {
		return status.Invalidf("the seed must have shape (2,), not %v", c.In[0].Shape)
	}
	c.Out[0].Shape, c.Out[1].Shape = tensor.Shape{1}, tensor.Shape{2}
	return nil
}

func keyCounter(c *ops.Call) error {
	for i := range c.Out {
		if _, err := c.Alloc(i); err != nil {
			return err
		}
	}
	keys, counters := tensor.Data[uint64](c.Results[0]), tensor.Data[uint64](c.Results[1])
	for i := range keys {
		s := scrambled(uint64(arg.At(c.Args[0], 2*i)), uint64(arg.At(c.Args[0], 2*i+1)))
		keys[i], counters[2*i], counters[2*i+1] = s.key, s.low, s.high
	}
	return nil
}

func shuffleShape(c *ops.Call) error {
	shape := c.In[0].Shape
	if len(shape) > 0 && shape[0] > math.MaxUint32 {
		return status.Invalidf("cannot shuffle as many as %d rows", shape[0])
	}
	c.Out[0].Shape = shape
	return checkKey(c.In)
}

// shuffle permutes the first axis.
func shuffle(c *ops.Call) error {
	value := c.Args[0]
	if value.Size() < 2 {
		return ops.PassArgs(c)
	}
	n := value.Shape()[0]
	order, err := tensor.New(tensor.Int64, tensor.Shape{n})
	if err != nil {
		return err
	}
	permute(tensor.Data[int](order), keyedStream(c.Args, 0), n)
	c.Results[0], err = ops.Apply(c.Context, "GatherV2", nil, value.Retain(), order, tensor.Of(tensor.Shape{}, int32(0)))
	return err
}

// permute numbers the rows, and settles the first count by Fisher and Yates's method, with a
// word per swap as in TensorFlow: among n rows, a choice's odds are off by at most n/2^32.
func permute[T int | uint32](rows []T, s stream, count int) {
	for i := range rows {
		rows[i] = T(i)
	}
	var words [64]uint32
	for i := range count {
		if i%len(words) == 0 {
			s.skip(uint64(i / 4)).read(words[:])
		}
		j := i + int(words[i%len(words)]%uint32(len(rows)-i))
		rows[i], rows[j] = rows[j], rows[i]
	}
}
