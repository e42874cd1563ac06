// Package zarr adds Zarr 2 and 3, as directories, to package files.
package zarr

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/ops/files"
	"github.com/tensorwire/tensorwire/core/status"
)

const mostMetadata = 256 << 20

// metadataNames has the files that make a directory an array or a group. The first one found counts.
var metadataNames = []string{"zarr.json", ".zarray", ".zgroup"}

func init() {
	claims := func(root *files.Root, path string, start []byte) bool {
		if start != nil {
			return false
		}
		name, _ := metadataName(root, path) // a directory that cannot be searched fails where it is listed
		return name != ""
	}
	files.RegisterFormat("zarr", files.Format{Claims: claims, Open: open, Begin: begin, Write: write})
}

func metadataName(root *files.Root, path string) (string, error) {
	for _, name := range metadataNames {
		if _, err := root.Lstat(path + "/" + name); err == nil {
			return name, nil
		} else if !files.IsAbsent(err) {
			return "", err
		}
	}
	return "", nil
}

// store is an array, or the arrays in and beneath a group.
type store struct {
	single bool
	arrays []*array
}

func (*store) Close() error { return nil }

func (s *store) Describe() files.Contents {
	kind := "a Zarr group"
	if s.single {
		kind = "a Zarr array"
	}
	return files.Contents{Kind: kind, Single: s.single, Arrays: lists.Map(s.arrays, func(a *array) files.Array { return a.Array })}
}

func open(job *files.Job, path string, names []string) (files.Part, error) {
	s := &store{}
	if err := s.add(job, path, "", names); err != nil {
		return nil, err
	}
	// An error can then say which arrays there are.
	if !s.single && names != nil && len(s.arrays) < len(names) {
		return open(job, path, nil)
	}
	return s, nil
}

// add appends the arrays at or beneath a path, which has a name within the store.
func (s *store) add(job *files.Job, path, name string, wanted []string) error {
	file, err := metadataName(job.Root, path)
	if err = cmp.Or(err, job.Err()); err != nil || file == "" && name != "" {
		return files.Explain(err, "%.200q", name)
	}
	var m metadata
	if err := readJSON(job.Root, path+"/"+file, &m); err != nil {
		return files.Explain(err, "%.200q", strings.TrimPrefix(name+"/"+file, "/"))
	}
	if file == ".zarray" || file == "zarr.json" && m.NodeType != "group" {
		a, err := m.array(file == ".zarray")
		a.Name, a.path, a.Err, a.Optional = name, path, err, status.CodeOf(err) == status.DType
		s.single, s.arrays = name == "", append(s.arrays, a)
		return nil
	}
	children, err := job.Root.Names(path)
	for _, child := range children {
		full := strings.TrimPrefix(name+"/"+child, "/")
		leadsTo := func(array string) bool { return array == full || strings.HasPrefix(array, full+"/") }
		if err == nil && child[0] != '.' && (wanted == nil || slices.ContainsFunc(wanted, leadsTo)) {
			err = s.add(job, path+"/"+child, full, wanted)
		}
	}
	return err
}

// notJSON matches the words that Python writes for some floats, and strings, which may hold such words.
var notJSON = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`)

func readJSON(root *files.Root, path string, into any) error {
	file, err := root.OpenRegular(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if file.Size() > mostMetadata {
		return damaged("it has %d bytes", file.Size())
	}
	text := make([]byte, file.Size())
	if err := files.Fill(file, text, 0); err != nil {
		return err
	}
	if text = bytes.TrimPrefix(text, []byte("\ufeff")); !json.Valid(text) {
		text = notJSON.ReplaceAllFunc(text, func(word []byte) []byte {
			if word[0] == '"' {
				return word
			}
			return []byte(`"` + string(word) + `"`)
		})
	}
	if err := json.Unmarshal(text, into); err != nil {
		return damaged("%v", err)
	}
	return nil
}

func damaged(format string, args ...any) error {
	return status.Invalidf("its metadata is damaged: "+format, args...)
}
