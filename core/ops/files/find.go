package files

import (
	"cmp"
	"errors"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/tensorwire/tensorwire/core/status"
)

const wildcards = "*?["

var (
	// bookkeeping matches what Spark and Dask put beside the parts.
	bookkeeping = regexp.MustCompile(`^_(SUCCESS|metadata|common_metadata|temporary|(committed|started)_\w+)$`)
	// litter matches the hidden files that programs leave in a directory.
	litter = regexp.MustCompile(`^\.(DS_Store|_.*|.*\.crc)$`)
	// parquetName matches the names of files that must be parts if they are in a directory of parts.
	parquetName = regexp.MustCompile(`(?i)\.(parq|pq)|^[^.]*$`)
)

// found is a file or store that a path or pattern stands for.
type found struct {
	Path    []byte // JSON would spoil a string that is not UTF-8
	Format  string
	Version [3]int64
	// Keys holds the values in the names of its folders, such as "year=2024".
	Keys [][2]string `json:",omitempty"`
}

func versionOf(info fs.FileInfo) (version [3]int64) {
	if system, ok := info.Sys().(*syscall.Stat_t); ok {
		version[0] = int64(system.Ino)
	}
	version[1], version[2] = info.ModTime().UnixNano(), info.Size()
	return version
}

// finder collects parts, in natural order.
type finder struct {
	job   *Job
	parts []found
	// given is the path or pattern. Keys are taken from what follows its first fixed bytes.
	given string
	fixed int
}

// findParts returns at least one part. A path that exists is no pattern, whatever its characters.
func findParts(job *Job, given string) ([]found, error) {
	f := finder{job: job, given: given, fixed: len(given)}
	_, err := job.Root.Lstat(given)
	wild := strings.IndexAny(given, wildcards)
	if wild < 0 || !IsAbsent(err) {
		err := f.add(given)
		return f.parts, err
	}
	f.fixed = strings.LastIndex(given[:wild], "/") + 1
	matches, err := f.match(given[:f.fixed], strings.Split(strings.TrimRight(given[f.fixed:], "/"), "/"))
	if err == nil && len(matches) == 0 {
		err = status.Errorf(status.NotFound, "no file in the worker's data directory matches it")
	}
	slices.SortFunc(matches, func(a, b string) int {
		return slices.CompareFunc(strings.Split(a, "/"), strings.Split(b, "/"), compareNaturally)
	})
	for i, name := range matches {
		// After "**", a directory is followed by what it holds, which is added with it.
		if i > 0 && strings.HasPrefix(name+"/", matches[i-1]+"/") {
			matches[i] = matches[i-1]
		} else if err == nil {
			err = f.add(name)
		}
	}
	return f.parts, err
}

// match returns the paths that fit the rest of a pattern, beneath a folder that is "" or ends in a slash.
func (f *finder) match(folder string, pattern []string) (matches []string, err error) {
	if err := f.job.Err(); err != nil {
		return nil, err
	}
	step, rest := strings.ReplaceAll(pattern[0], "[!", "[^"), pattern[1:]
	if _, err := path.Match(step, ""); err != nil {
		return nil, status.Invalidf("there is no such file, and it is not a valid pattern")
	}
	if step == "**" && len(rest) == 0 {
		step = "*"
	}
	names := []string{step}
	if strings.ContainsAny(step, wildcards) {
		names, err = f.job.Root.Names(folder + ".")
	} else {
		_, err = f.job.Root.Lstat(folder + step)
	}
	if IsAbsent(err) {
		return nil, nil
	}
	if err == nil && step == "**" {
		matches, err = f.match(folder, rest)
	}
	for _, name := range names {
		var more []string
		fits, _ := path.Match(step, name)
		switch hidden := strings.HasPrefix(name, ".") || bookkeeping.MatchString(name); {
		case err != nil:
			return nil, err
		case name != step && (!fits || hidden && name[0] != step[0]):
		case step == "**":
			if info, err := f.job.Root.Lstat(folder + name); err != nil || !info.IsDir() {
				continue // links could lead in a circle
			}
			more, err = f.match(folder+name+"/", pattern)
		case len(rest) > 0:
			more, err = f.match(folder+name+"/", rest)
		default:
			more = []string{folder + name}
		}
		matches = append(matches, more...)
	}
	return matches, err
}

// inPart names the part that an error is about, unless the user did.
func inPart(err error, given, part string) error {
	if part == given {
		return err
	}
	return Explain(err, "part %.1000q", part)
}

// add appends a file, a store, or the Parquet files beneath a directory.
func (f *finder) add(name string) error {
	part, isDirectory, err := f.identify(name)
	if err != nil || !isDirectory || part.Format != "" {
		f.parts = append(f.parts, part)
		return inPart(err, f.given, name)
	}
	before := len(f.parts)
	if err := f.addBeneath(strings.TrimRight(name, "/"), nil); err != nil || len(f.parts) > before {
		return err
	}
	return inPart(status.Invalidf("it is a directory with no Zarr metadata and no Parquet files; "+
		"for other files in it, give a pattern such as \"*.npy\""), f.given, name)
}

// addBeneath appends the Parquet files, and calls other, unless that is nil, with each other name that may matter to someone.
func (f *finder) addBeneath(folder string, other func(name string)) error {
	names, err := f.job.Root.Names(folder)
	if err = cmp.Or(err, f.job.Err()); err != nil {
		return inPart(err, f.given, folder)
	}
	if slices.Contains(names, "_delta_log") {
		return status.Invalidf("%q is a Delta Lake table, whose files also hold rows that were deleted", folder)
	}
	for _, name := range names {
		if name[0] == '.' || name[0] == '_' && !strings.Contains(name, "=") {
			if other != nil && !bookkeeping.MatchString(name) && !litter.MatchString(name) {
				other(folder + "/" + name)
			}
			continue
		}
		part, isDirectory, err := f.identify(folder + "/" + name)
		switch {
		case errors.Is(err, errIrregular) && other == nil:
		case err != nil:
			return inPart(err, f.given, folder+"/"+name)
		case isDirectory && part.Format == "":
			if err := f.addBeneath(folder+"/"+name, other); err != nil {
				return err
			}
		case part.Format == "parquet" || !isDirectory && other == nil && parquetName.MatchString(name):
			part.Format = "parquet"
			f.parts = append(f.parts, part)
		case other != nil:
			other(folder + "/" + name)
		}
	}
	return nil
}

// identify tells the format from the contents, whatever the file is called.
func (f *finder) identify(name string) (part found, isDirectory bool, err error) {
	root := f.job.Root
	info, err := root.Stat(name)
	if err != nil {
		return part, false, err
	}
	part = found{Path: []byte(name), Version: versionOf(info)}
	folders, _ := path.Split(name[min(f.fixed, len(name)):])
	for folder := range strings.SplitSeq(folders, "/") {
		if plain, err := url.PathUnescape(folder); err == nil {
			folder = plain
		}
		if key, value, ok := strings.Cut(strings.ToValidUTF8(folder, "\ufffd"), "="); ok {
			part.Keys = append(part.Keys, [2]string{key, value})
		}
	}
	var start []byte
	if !info.IsDir() {
		file, err := root.OpenRegular(name)
		if err != nil {
			return part, false, err
		}
		defer file.Close()
		start = make([]byte, min(file.Size(), 8))
		if err := Fill(file, start, 0); err != nil {
			return part, false, err
		}
	}
	for key, format := range formats {
		if format.Claims != nil && format.Claims(root, name, start) {
			part.Format = key
		}
	}
	return part, info.IsDir(), nil
}

// compareNaturally orders runs of digits by their value, so that "part-2" comes before "part-10".
func compareNaturally(a, b string) int {
	const digits = "0123456789"
	for x, y := a, b; x != "" || y != ""; {
		restX, restY := strings.TrimLeft(x, digits), strings.TrimLeft(y, digits)
		if len(restX) < len(x) && len(restY) < len(y) {
			m, n := strings.TrimLeft(x[:len(x)-len(restX)], "0"), strings.TrimLeft(y[:len(y)-len(restY)], "0")
			if order := cmp.Or(cmp.Compare(len(m), len(n)), cmp.Compare(m, n)); order != 0 {
				return order
			}
			x, y = restX, restY
		} else if x == "" || y == "" || x[0] != y[0] {
			return cmp.Compare(x, y)
		} else {
			x, y = x[1:], y[1:]
		}
	}
	return cmp.Compare(a, b)
}
