package elementwise

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/ops/internal/strided"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// WindowsOp is FusedOp for a program whose inputs are windows on the op's, read where they lie.
// With no steps it gives its one window. If it stores, it gives its first input with the result in a
// window of that, and all its reads see the elements from before.
//
// Its last input has the sizes that all the windows share, none of them 0, and then an offset and
// strides for each: for the one that is stored to, and for one on each of the sources.
const WindowsOp = "TwFusedWindows"

func init() {
	ops.Register(ops.Def{
		Name: WindowsOp, Inputs: "inputs:list(Tin), windows:int64", Outputs: "output:Tout",
		Required: ops.Attrs{"sources": []int64{}},
		Defaults: ops.Attrs{"ops": []string{}, "operands": []int64{}, "results": []tensor.DType{}, "stores": false},
		Shape:    windowsShape, Kernel: runWindows, Touches: touchedByWindows,
	})
}

// WindowsAttrs returns the attributes of a WindowsOp, which no size or position changes.
func WindowsAttrs(steps []Step, sources []int, result tensor.DType, stores bool) ops.Attrs {
	attrs := ops.Attrs{"Tout": result}
	if len(steps) > 0 {
		attrs = FusedAttrs(steps)
	}
	attrs["sources"], attrs["stores"] = lists.Map(sources, func(i int) int64 { return int64(i) }), stores
	return attrs
}

// windowed is what follows from a WindowsOp's attributes and dtypes.
type windowed struct {
	dtypes         []tensor.DType
	steps          []step
	costly, stores bool
	// sources has the input of each window.
	sources []int
}

func windowedOf(c *ops.Call) (_ *windowed, err error) {
	inputs := c.In[:len(c.In)-1]
	w, _ := c.Memo.Load().(*windowed)
	if w != nil && slices.EqualFunc(w.dtypes, inputs, func(d tensor.DType, in ops.Spec) bool { return d == in.DType }) {
		return w, nil
	}
	w = &windowed{dtypes: lists.Map(inputs, func(in ops.Spec) tensor.DType { return in.DType }), stores: c.Attrs.Bool("stores")}
	if w.stores {
		if len(inputs) == 0 || inputs[0].DType != c.Out[0].DType {
			return nil, status.Invalidf("needs a first input of dtype Tout to store in")
		}
		w.sources = []int{0}
	}
	var reads []ops.Spec
	for _, source := range c.Attrs.Ints("sources") {
		if source < 0 || source >= int64(len(inputs)) || !tensor.Plain.Has(inputs[source].DType) {
			return nil, status.Invalidf("has no input %d of numbers to read", source)
		}
		w.sources, reads = append(w.sources, int(source)), append(reads, inputs[source])
	}
	if copies := len(ops.Attr[[]string](c.Attrs, "ops")) == 0 && len(reads) == 1 && reads[0].DType == c.Out[0].DType; !copies {
		if w.steps, w.costly, err = compile(c, reads, nil); err != nil {
			return nil, err
		}
	}
	c.Memo.Store(w)
	return w, nil
}

// split takes the last input apart, and shares its memory.
func (w *windowed) split(t *tensor.Tensor) (size tensor.Shape, windows []int) {
	numbers := tensor.Data[int](t)
	rank := len(numbers) / (len(w.sources) + 1)
	return numbers[:rank], numbers[rank:]
}

func windowsShape(c *ops.Call) error {
	w, err := windowedOf(c)
	if err != nil {
		return err
	}
	if w.stores {
		c.Out[0].Shape = c.In[0].Shape
	}
	numbers := c.In[len(c.In)-1].Value
	if numbers == nil {
		return nil
	}
	size, windows := w.split(numbers)
	if len(windows) != len(w.sources)*(1+len(size)) || slices.ContainsFunc(size, func(n int) bool { return n < 1 }) {
		return status.Invalidf("needs positive sizes, and then an offset and as many strides for each window")
	}
	if err := size.Check(c.Out[0].DType); err != nil {
		return err
	}
	for i, source := range w.sources {
		window, shape := windows[i*(1+len(size)):], c.In[source].Shape
		if shape.Known() && !strided.Fits(window[0], size, window[1:], shape.Size()) {
			return status.Errorf(status.OutOfRange, "window %d, of shape %v, reaches outside shape %v", i, size, shape)
		}
	}
	if !w.stores {
		c.Out[0].Shape = slices.Clone(size)
	} else if !strided.Distinct(size, windows[1:]) {
		return status.Invalidf("cannot store in a window that may pick an element twice")
	}
	return nil
}

func touchedByWindows(c *ops.Call) int {
	w, err := windowedOf(c)
	inputs, numbers := c.In[:len(c.In)-1], c.In[len(c.In)-1].Value
	if err != nil || numbers == nil {
		return maxTouched
	}
	size, _ := w.split(numbers)
	count := size.Size()
	total := count * c.Out[0].DType.Size()
	for i := range inputs {
		if in := &inputs[i]; i == 0 && w.stores && (in.Value == nil || !in.Value.Exclusive()) {
			total += 2 * in.Bytes()
		} else {
			total += min(in.Bytes(), count*in.DType.Size())
		}
	}
	return total
}

const maxTouched = 1 << 62

var noMargins [2 * tensor.MaxRank]int

func runWindows(c *ops.Call) error {
	w, err := windowedOf(c)
	if err != nil {
		return err
	}
	size, numbers := w.split(c.Args[len(c.Args)-1])
	windows := make([]strided.Window, len(w.sources))
	for i, source := range w.sources {
		window := numbers[i*(1+len(size)):][:1+len(size)]
		windows[i] = strided.Window{Tensor: c.Args[source], Offset: window[0], Strides: window[1:]}
	}
	p := &program{steps: w.steps, costly: w.costly, shape: size, inputs: windows}
	if w.stores {
		old, target := c.Args[0], windows[0]
		if target.Tensor, err = c.Reuse(0, 0); err != nil {
			return err
		}
		if p.inputs = windows[1:]; target.Tensor != old {
			strided.Move(target.Tensor.Bytes(), old.Bytes())
		}
		return p.store(target)
	}
	if len(p.steps) == 0 {
		c.Results[0], err = strided.Extract(windows[0], c.Out[0].Shape)
		return err
	}
	// A large result had better take an input's memory.
	spare := c.Out[0].Bytes() >= streamBytes && slices.ContainsFunc(windows, func(in strided.Window) bool { return in.Tensor.Exclusive() })
	if flat, _ := p.flattened(); flat == nil || spare {
		return p.fill(c, noMargins[:2*len(size)])
	}
	out, err := c.Alloc(0)
	if err != nil {
		return err
	}
	return p.store(strided.Whole(out))
}
