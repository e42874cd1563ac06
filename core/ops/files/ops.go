// Package files registers the ops that read and write files on a worker, beneath its data
// directory and nowhere else. It knows .npy and safetensors; its subpackages add formats, and
// only the worker's binary links them.
//
// A client needs a result's dtype before it issues an op, so it reads in steps: TwListFile on one
// worker, TwReadFile on each that takes some rows, and TwCheckFile. One worker writes with
// TwWriteFile. Several write with TwStageFile on one, TwWriteShare on each, and TwCommitFile.
//
// Paths and JSON are inputs, as bytes in uint8 tensors. A ticket is any bytes, by which
// TwFileProgress finds the op while it runs.
package files

import (
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

func init() {
	register := func(verb string, kernel func(*ops.Call, *Job, string) error, def ops.Def) {
		def.Inputs = "path:uint8, ticket:uint8, " + def.Inputs
		def.Stateful, def.Slow, def.Kernel = true, true, withPath(verb, kernel)
		ops.Register(def)
	}
	// columns is a JSON list of names, or null for all that hold numbers.
	register("read", listFiles, ops.Def{Name: "TwListFile", Inputs: "columns:uint8", Outputs: "listing:uint8", Shape: ranks(1)})
	// It reads the arrays from number first on. rows has a start, a step and a count for each. With sums, a last
	// int64 output has their checksums. It fails if those are not the expected ones, if any are given.
	register("read", readFiles, ops.Def{
		Name: "TwReadFile", Inputs: "listing:uint8, rows:int64", Outputs: "tensors:list(dtypes)",
		Defaults: ops.Attrs{"first": int64(0), "sums": false, "expected": []int64{}},
	})
	// It fails if a part has changed since this worker listed it.
	register("read", checkFiles, ops.Def{Name: "TwCheckFile", Inputs: "listing:uint8", Outputs: "done:bool", Shape: ranks(0)})
	// It gives the bytes of a file between two bounds, as in a Python slice, or a directory's names as JSON.
	register("read", fetchFile, ops.Def{
		Name: "TwFetchFile", Inputs: "bounds:int64", Outputs: "kind:int64, data:uint8", Shape: ranks(0, 1),
	})

	register("write", writeFile, ops.Def{
		Name: "TwWriteFile", Inputs: "plan:uint8, tensors:list(T)", Outputs: "done:bool", Shape: ranks(0),
	})
	// What is staged is removed when its handle is dropped, unless it was committed.
	register("write", stageFile, ops.Def{
		Name: "TwStageFile", Inputs: "plan:uint8", Outputs: "stage:variant, name:uint8", Shape: ranks(0, 1),
	})
	// places has, for each tensor, the number of its array and of its first row there.
	register("write", writeShare, ops.Def{
		Name: "TwWriteShare", Inputs: "plan:uint8, name:uint8, places:int64, tensors:list(T)", Outputs: "done:bool", Shape: ranks(0),
	})
	// It runs only if the shares that it is given have succeeded.
	register("write", commitFile, ops.Def{
		Name: "TwCommitFile", Inputs: "stage:variant, shares:list(T)", Outputs: "done:bool", Defaults: ops.Attrs{"discard": false}, Shape: ranks(0),
	})

	ops.Register(ops.Def{
		Name: "TwFileProgress", Inputs: "ticket:uint8", Outputs: "bytes:int64", Stateful: true, Shape: ranks(0), Kernel: fileProgress,
	})
}

// ranks is the shape rule that knows only the outputs' ranks.
func ranks(each ...int) func(*ops.Call) error {
	return func(c *ops.Call) error {
		for i, rank := range each {
			c.Out[i].Shape = tensor.UnknownDims(rank)
		}
		return nil
	}
}

func setBytes(c *ops.Call, i int, data []byte) (err error) {
	c.Results[i], err = tensor.FromBytes(tensor.Uint8, tensor.Shape{len(data)}, data)
	return err
}

// finish runs the work of an op whose result only says that it is done. It allocates that first,
// since a kernel that lacks memory may run again.
func finish(c *ops.Call, work func() error) error {
	done, err := c.Alloc(0)
	if err != nil {
		return err
	}
	done.Bytes()[0] = 1
	return work()
}

// fileProgress gives the bytes of tensors that an op has read or written, or 0 if it is not running.
func fileProgress(c *ops.Call) error {
	out, err := c.Alloc(0)
	if err != nil {
		return err
	}
	clear(out.Bytes())
	if root, _ := c.Context.Value(rootKey{}).(*Root); root != nil {
		if job, ok := root.jobs.Load(string(c.Args[0].Bytes())); ok {
			tensor.Data[int64](out)[0] = job.(*Job).done.Load()
		}
	}
	return nil
}
