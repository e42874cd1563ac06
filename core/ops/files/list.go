package files

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// nullKey is how Hive, and all who follow it, write a null in a folder's name.
const nullKey = "__HIVE_DEFAULT_PARTITION__"

// listing is the result of TwListFile, as JSON. Its arrays are those of the parts, joined.
type listing struct {
	Contents
	Parts []listedPart
}

type listedPart struct {
	found
	// Rows has each array's number of rows here, or one number for them all.
	Rows []int
}

func (p *listedPart) rows(array int) int { return p.Rows[min(array, len(p.Rows)-1)] }

// opened is a part together with the columns that its folders' names give.
type opened struct {
	Part
	Contents
	// keys has the text of each such column, by its place in Arrays.
	keys map[int]string
}

// open opens a part. keyTypes has the dtype of each key that is a number in every part.
func (f *found) open(job *Job, names []string, keyTypes map[string]tensor.DType) (*opened, error) {
	format, ok := formats[f.Format]
	if !ok {
		return nil, status.Errorf(status.Unimplemented, "this worker cannot read %s", f.Format)
	}
	part, err := format.Open(job, string(f.Path), names)
	if err != nil {
		return nil, err
	}
	o := &opened{Part: part, Contents: part.Describe(), keys: map[int]string{}}
	for i := range o.Arrays {
		o.Arrays[i].Name = strings.ToValidUTF8(o.Arrays[i].Name, "\ufffd") // or it would change in JSON
	}
	table, ok := part.(interface{ Len() int })
	for _, key := range f.Keys {
		if !ok || slices.ContainsFunc(o.Arrays, func(a Array) bool { return a.Name == key[0] }) {
			continue
		}
		column := NotNumbers(key[0], "text")
		if dtype := keyTypes[key[0]]; dtype != tensor.Invalid {
			column = Array{Name: key[0], DType: dtype, Shape: tensor.Shape{table.Len()}}
		}
		o.keys[len(o.Arrays)], o.Arrays = key[1], append(o.Arrays, column)
	}
	return o, nil
}

func keyTypesOf(parts []listedPart) map[string]tensor.DType {
	types := map[string]tensor.DType{}
	for _, part := range parts {
		for _, key := range part.Keys {
			dtype, seen := types[key[0]]
			if _, err := strconv.ParseInt(key[1], 10, 64); err == nil || key[1] == nullKey {
				if !seen {
					dtype = tensor.Int64
				}
			} else if _, err := strconv.ParseFloat(key[1], 64); err != nil {
				dtype = tensor.Invalid
			} else if !seen || dtype == tensor.Int64 {
				dtype = tensor.Float64
			}
			types[key[0]] = dtype
		}
	}
	return types
}

// choose returns the places of the named arrays, or with no names of all that are not optional.
func (c Contents) choose(names []string) ([]int, error) {
	if c.Single {
		if names != nil && !slices.Equal(names, []string{""}) {
			return nil, status.Invalidf("it is one array, which has no named columns")
		}
		return []int{0}, c.Arrays[0].Err
	}
	const repeated = -1
	places, all := make(map[string]int, len(c.Arrays)), []string{}
	for i, a := range c.Arrays {
		if _, seen := places[a.Name]; seen {
			i = repeated
		}
		if places[a.Name] = i; !a.Optional {
			all = append(all, a.Name)
		}
	}
	if names == nil {
		if names = all; len(all) == 0 && len(c.Arrays) > 0 {
			return nil, Explain(c.Arrays[0].Err, "no column holds numbers; column %.200q", c.Arrays[0].Name)
		}
	}
	chosen := make([]int, len(names))
	for i, name := range names {
		place, ok := places[name]
		switch {
		case !ok && len(all) > 0:
			return nil, status.Errorf(status.NotFound, "it has no column %.200q, but has %.200q", name, all[:min(len(all), 20)])
		case !ok:
			return nil, status.Errorf(status.NotFound, "it has no column %.200q", name)
		case place == repeated:
			return nil, status.Invalidf("it has several columns named %.200q", name)
		case c.Arrays[place].Err != nil:
			return nil, Explain(c.Arrays[place].Err, "column %.200q", name)
		}
		chosen[i] = place
	}
	return chosen, nil
}

func (a Array) String() string { return fmt.Sprintf("%v of shape %v", a.DType, a.Shape) }

// joins reports whether b's rows can follow a's.
func (a Array) joins(b Array) bool {
	return a.DType == b.DType && len(a.Shape) == len(b.Shape) && a.rowShape().Equal(b.rowShape())
}

// describe returns the chosen arrays of a part.
func (f *found) describe(job *Job, names []string, keyTypes map[string]tensor.DType) (Contents, error) {
	part, err := f.open(job, names, keyTypes)
	if err != nil {
		return Contents{}, err
	}
	defer part.Close()
	chosen, err := part.choose(names)
	return Contents{part.Kind, part.Single, lists.Map(chosen, func(i int) Array { return part.Arrays[i] })}, err
}

// rowsOf returns the rows that other has for each array of c, which is the part at a path.
func (c Contents) rowsOf(other Contents, path []byte) ([]int, error) {
	if other.Kind != c.Kind {
		return nil, status.Invalidf("it is %s, but %q is %s", other.Kind, path, c.Kind)
	}
	byName := make(map[string]Array, len(other.Arrays))
	for _, a := range other.Arrays {
		byName[a.Name] = a
	}
	rows := make([]int, len(c.Arrays))
	for i, want := range c.Arrays {
		got, ok := byName[want.Name]
		switch delete(byName, want.Name); {
		case !ok:
			return nil, status.Invalidf("it has no column %.200q of numbers, as %q has", want.Name, path)
		case !want.joins(got) && c.Single:
			return nil, status.Invalidf("it holds %v, but %q holds %v", got, path, want)
		case !want.joins(got):
			return nil, status.Invalidf("its column %.200q is %v, but that of %q is %v", want.Name, got, path, want)
		}
		rows[i] = got.Len()
	}
	for _, a := range other.Arrays {
		if _, extra := byName[a.Name]; extra {
			return nil, status.Invalidf("it has a column %.200q of numbers, which %q has not", a.Name, path)
		}
	}
	if len(rows) > 0 && slices.Min(rows) == slices.Max(rows) {
		return []int{rows[0]}, nil
	}
	return rows, nil
}

func list(job *Job, given string, names []string) (*listing, error) {
	parts, err := findParts(job, given)
	if err != nil {
		return nil, err
	}
	l := &listing{Parts: lists.Map(parts, func(f found) listedPart { return listedPart{found: f} })}
	keyTypes := keyTypesOf(l.Parts)
	if l.Contents, err = parts[0].describe(job, names, keyTypes); err != nil {
		return nil, inPart(err, given, string(parts[0].Path))
	}
	err = job.Each(len(parts), func(i int) (err error) {
		contents := l.Contents
		if i > 0 {
			contents, err = parts[i].describe(job, names, keyTypes)
		}
		if err == nil {
			l.Parts[i].Rows, err = l.rowsOf(contents, parts[0].Path)
		}
		return inPart(err, given, string(parts[i].Path))
	})
	for i := 0; err == nil && len(parts) > 1 && i < len(l.Arrays); i++ {
		a := &l.Arrays[i]
		if len(a.Shape) == 0 {
			return nil, status.Invalidf("%q holds a tensor of rank 0, which cannot be joined with others", parts[0].Path)
		}
		a.Shape = slices.Clone(a.Shape)
		for _, part := range l.Parts[1:] {
			a.Shape[0] += part.rows(i)
		}
	}
	return l, err
}

func listFiles(c *ops.Call, job *Job, path string) error {
	var names []string
	if err := decodeInput(c.Args[2], &names); err != nil {
		return err
	}
	l, err := list(job, path, names)
	if err != nil {
		return err
	}
	text, err := json.Marshal(l)
	if err != nil {
		return err
	}
	return setBytes(c, 0, text)
}
