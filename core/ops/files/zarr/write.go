package zarr

import (
	"encoding/json"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/tensorwire/tensorwire/core/ops/files"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

type object = map[string]any

// encoder compresses a block at a time, so a write needs no memory of a chunk's size.
type encoder struct {
	*zstd.Encoder
	block [128 << 10]byte
}

var encoders = sync.Pool{New: func() any {
	stream, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), // the options are valid
		zstd.WithWindowSize(256<<10), zstd.WithLowerEncoderMem(true))
	return &encoder{Encoder: stream}
}}

// areRuns reports whether each chunk is a run of the array's bytes: it has one index of every axis
// before some axis, and all of every axis after that.
func areRuns(chunk, shape tensor.Shape) bool {
	if len(chunk) != len(shape) || slices.ContainsFunc(chunk, func(n int) bool { return n < 1 }) {
		return false
	}
	axis := slices.IndexFunc(chunk, func(n int) bool { return n > 1 })
	return axis < 0 || shape.Size() == 0 || chunk[axis] <= shape[axis] && chunk[axis+1:].Equal(shape[axis+1:])
}

func checkPlan(plan *files.Plan) error {
	if len(plan.Chunks) != len(plan.Arrays) || plan.Version != 2 && plan.Version != 3 || !plan.Directory || plan.Single && len(plan.Arrays) != 1 {
		return status.Invalidf("the plan is not one of a Zarr store")
	}
	names := map[string]bool{}
	for i, a := range plan.Arrays {
		if files.NumPyCode(a.DType) == "" {
			return status.Errorf(status.DType, "Zarr cannot hold %v", a.DType)
		}
		if !areRuns(plan.Chunks[i], a.Shape) {
			return status.Invalidf("chunks of %v are not runs of an array of shape %v", tensor.Tuple(plan.Chunks[i]), a.Shape)
		}
		reserved := func(word string) bool {
			return word == "" || word[0] == '.' || word == "zarr.json" || strings.HasPrefix(word, "__") || strings.ContainsAny(word, "\\\x00")
		}
		if plan.Single != (a.Name == "") || !plan.Single && slices.ContainsFunc(strings.Split(a.Name, "/"), reserved) {
			return status.Invalidf("Zarr does not allow the name %.200q", a.Name)
		}
		names[a.Name] = true
	}
	for _, a := range plan.Arrays {
		for _, group := range groupsAbove(a.Name) {
			if names[group] {
				return status.Invalidf("%.200q cannot be both an array and the group of %.200q", group, a.Name)
			}
		}
	}
	return nil
}

// groupsAbove leaves out the store's own.
func groupsAbove(name string) (groups []string) {
	for group := path.Dir(name); group != "."; group = path.Dir(group) {
		groups = append(groups, group)
	}
	return groups
}

// dimensionNames, which xarray needs, gives one name to the axes that have the same place and size.
func dimensionNames(shape tensor.Shape, sizes map[int]int) []string {
	names := make([]string, len(shape))
	for axis, n := range shape {
		if _, seen := sizes[axis]; !seen {
			sizes[axis] = n
		}
		if names[axis] = fmt.Sprint("dim_", axis); sizes[axis] != n {
			names[axis] += fmt.Sprint("_", n)
		}
	}
	return names
}

// documents returns the store's metadata, by the files' names.
func documents(plan *files.Plan) map[string]object {
	all, sizes := map[string]object{}, map[int]int{}
	addGroup := func(name string) {
		if plan.Version == 2 {
			all[name+"/.zgroup"] = object{"zarr_format": 2}
		} else {
			all[name+"/zarr.json"] = object{"zarr_format": 3, "node_type": "group", "attributes": object{}}
		}
	}
	if !plan.Single {
		addGroup(".")
	}
	for i, a := range plan.Arrays {
		for _, group := range groupsAbove(a.Name) {
			addGroup(group)
		}
		shape, chunk, dimensions := append([]int{}, a.Shape...), append([]int{}, plan.Chunks[i]...), dimensionNames(a.Shape, sizes)
		if plan.Version == 2 {
			order := "<"
			if a.DType.Size() == 1 {
				order = "|"
			}
			// With a fill value, xarray would take such elements as missing.
			all[a.Name+"/.zarray"] = object{
				"zarr_format": 2, "shape": shape, "chunks": chunk, "dtype": order + files.NumPyCode(a.DType), "order": "C",
				"fill_value": nil, "filters": nil, "compressor": object{"id": "zstd", "level": 1},
			}
			all[a.Name+"/.zattrs"] = object{"_ARRAY_DIMENSIONS": dimensions}
			continue
		}
		var fill any = 0
		if a.DType == tensor.Bool {
			fill = false
		} else if tensor.Complexes.Has(a.DType) {
			fill = []int{0, 0}
		}
		with := func(name string, options object) object { return object{"name": name, "configuration": options} }
		all[a.Name+"/zarr.json"] = object{
			"zarr_format": 3, "node_type": "array", "shape": shape, "data_type": a.DType.String(), "fill_value": fill,
			"chunk_grid": with("regular", object{"chunk_shape": chunk}), "chunk_key_encoding": with("default", object{"separator": "/"}),
			"codecs":          []object{with("bytes", object{"endian": "little"}), with("zstd", object{"level": 1, "checksum": true})},
			"dimension_names": dimensions, "attributes": object{},
		}
	}
	return all
}

func create(target files.Target, name string, write func(io.Writer) error) error {
	store, err := target.Folder.OpenRoot(target.Name) // a write that was discarded must not make it again
	if err != nil {
		return err
	}
	defer store.Close()
	name = path.Clean("./" + name)
	if err := store.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	return files.Target{Folder: store}.Create(name, write)
}

func begin(target files.Target, plan *files.Plan) error {
	if err := checkPlan(plan); err != nil {
		return err
	}
	for name, document := range documents(plan) {
		if err := create(target, name, func(file io.Writer) error { return json.NewEncoder(file).Encode(document) }); err != nil {
			return err
		}
	}
	return nil
}

func write(job *files.Job, target files.Target, plan *files.Plan, shares []files.Share) error {
	if err := checkPlan(plan); err != nil {
		return err
	}
	return job.Each(len(shares), func(i int) error {
		share := shares[i]
		a := &array{Array: plan.Arrays[share.Array], separator: "."}
		if plan.Version == 3 {
			a.prefix, a.separator = "c", "/"
		}
		if share.Count*a.RowBytes() == 0 {
			return nil
		}
		chunk, end := plan.Chunks[share.Array], share.First+share.Count
		if len(chunk) > 0 && (share.First%chunk[0] != 0 || end%chunk[0] != 0 && end != a.Len()) {
			return status.Invalidf("a share must hold whole chunks")
		}
		w := windowOn(nil, a.Shape, a.DType.Size(), files.Rows{Start: share.First, Step: 1, Count: share.Count})
		return w.eachChunk(job, chunk, func(index []int, w window) error {
			size, filled := chunk.Size()*a.DType.Size(), w.count()*a.DType.Size()
			defer job.Advance(filled)
			return create(target, a.Name+"/"+a.key(index), func(file io.Writer) error { return compress(file, share, w.at, filled, size) })
		})
	})
}

// compress writes a chunk of a size: filled bytes of a share from an offset on, and then zeros.
func compress(file io.Writer, share files.Share, offset, filled, size int) error {
	e := encoders.Get().(*encoder)
	defer encoders.Put(e)
	e.ResetContentSize(file, int64(size))
	for done := 0; done < size; {
		var data []byte
		if done < filled {
			data = share.Bytes(offset+done, e.block[:min(filled-done, len(e.block))])
		} else {
			data = e.block[:min(size-done, len(e.block))]
			clear(data)
		}
		if _, err := e.Write(data); err != nil {
			return err
		}
		done += len(data)
	}
	return e.Close()
}
