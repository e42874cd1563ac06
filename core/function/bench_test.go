package function_test

import (
	"strconv"
	"testing"

	"github.com/tensorwire/tensorwire/core/function"
)

func benchmarkCall(b *testing.B, in *function.Instance, arg int64) {
	args := function.Values{{scalar(arg)}}
	defer args.Release()
	b.ReportAllocs()
	for b.Loop() {
		must(in.Call(b.Context(), args)).Release()
	}
}

func BenchmarkSmallCallOnTwoTasks(b *testing.B) {
	t := trace("small")
	x := t.arg()
	y := t.on(w1).op("Mul", t.op("Neg", t.op("AddV2", x, t.num(1))), t.num(2))
	benchmarkCall(b, instantiate(t.done(t.op("Neg", y)), inputsOn(w0)), 1)
}

func BenchmarkThousandIterations(b *testing.B) {
	t := trace("loop")
	n := t.arg()
	sum := t.repeat(n, func(t tracer, s values) values { return values{t.op("AddV2", s[1], s[0])} }, n)
	benchmarkCall(b, instantiate(t.done(sum...), inputsOn(w0)), 1000)
}

func BenchmarkInstantiate(b *testing.B) {
	for _, nodes := range []int{1000, 10_000} {
		b.Run(strconv.Itoa(nodes), func(b *testing.B) {
			f, runtime := chain(nodes), function.New(nil)
			for b.Loop() {
				must(runtime.Instantiate(f, inputsOn(w0, w0))).Release()
			}
		})
	}
}
