package device

import (
	"slices"
	"strings"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/status"
)

// Set lists full device names.
type Set []Name

// Matching returns the devices that spec matches, lowest first.
func (s Set) Matching(spec Name) Set {
	var matches Set
	for _, name := range s {
		if spec.Matches(name) {
			matches = append(matches, name)
		}
	}
	slices.SortFunc(matches, Compare)
	return matches
}

// Resolve picks the device that a partial name means: its lowest match if all
// matches are in one task, else the lowest in home's task. It returns NotFound
// if nothing matches, and InvalidArgument if the name stays ambiguous.
func (s Set) Resolve(spec, home Name) (Name, error) {
	matches := s.Matching(spec)
	if len(matches) == 0 {
		return Any, status.Errorf(status.NotFound, "no device matches %q; the devices are %v", spec, s)
	}
	if matches[0].TaskName() == matches[len(matches)-1].TaskName() {
		return matches[0], nil
	}
	if near := matches.Matching(home.TaskName()); home.Full() && len(near) > 0 {
		return near[0], nil
	}
	return Any, status.Invalidf("%q matches devices of several tasks: %v", spec, matches)
}

func (s Set) String() string { return strings.Join(lists.Map(s, Name.String), ", ") }
