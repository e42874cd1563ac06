package passes

import (
	"github.com/tensorwire/tensorwire/core/device"
	"github.com/tensorwire/tensorwire/core/graph"
)

// unit is a node, or a branch or loop that is wholly on one accelerator.
type unit struct {
	// device is the zero value if it can be in no group.
	device device.Name
	region *graph.Region
	// level counts the times that the longest way to it enters a group.
	level int
}

func (u *unit) joins(other *unit) bool {
	return u.device != device.Name{} && u.device == other.device && u.region == other.region
}

// Group numbers the sets of nodes that an accelerator can run as one program. The nodes of a group
// are live together, and none needs, by way of anything outside the group, a result of another.
// Each node is in the earliest group that it can be in, which gives the fewest.
func Group(g *graph.Graph) error {
	places, err := graph.FindPlaces(g.Nodes)
	if err != nil {
		return err
	}
	units := findUnits(g, places)
	// What leaves a loop depends on all of its body, although no forward edge says so.
	reached := map[*graph.Construct]int{}
	for _, n := range g.Nodes {
		u := units[n.ID]
		follow := func(source *graph.Node) {
			from, level := units[source.ID], units[source.ID].level
			if source.Kind == graph.Exit {
				level = max(level, reached[places[source].Forms])
			}
			if from != u && u.joins(u) && !u.joins(from) {
				level++
			}
			u.level = max(u.level, level)
		}
		for _, v := range n.In {
			follow(v.Node)
		}
		for _, before := range n.After {
			follow(before)
		}
		for _, c := range around(places[n]) {
			reached[c] = max(reached[c], u.level)
		}
	}
	numbers := map[unit]int{}
	for _, n := range g.Nodes {
		if u := *units[n.ID]; u.joins(&u) && n.Kind == graph.Compute && numbers[u] == 0 {
			numbers[u] = len(numbers) + 1
		}
	}
	for _, n := range g.Nodes {
		n.Group = numbers[*units[n.ID]]
	}
	return nil
}

func onAccelerator(n *graph.Node) bool { return n.Device.Accelerator() }

// around lists the constructs that a node is part of, from the innermost.
func around(place graph.Place) (constructs []*graph.Construct) {
	in := place.In
	if place.Forms != nil {
		constructs, in = append(constructs, place.Forms), place.Forms.Outer
	}
	for ; in != nil; in = in.Of.Outer {
		constructs = append(constructs, in.Of)
	}
	return constructs
}

// findUnits returns the unit of each node, by ID.
func findUnits(g *graph.Graph, places graph.Places) []*unit {
	whole := map[*graph.Construct]*unit{}
	for _, n := range g.Nodes {
		for _, c := range around(places[n]) {
			if whole[c] == nil {
				whole[c] = &unit{device: n.Device, region: c.Outer, level: 1}
			}
			if whole[c].device != n.Device || !onAccelerator(n) {
				whole[c].device = device.Name{}
			}
		}
	}
	units := make([]*unit, len(g.Nodes))
	for _, n := range g.Nodes {
		u := &unit{region: places[n].In}
		// A constant is written into each program that uses it.
		if onAccelerator(n) && (n.Kind == graph.Compute || n.Kind == graph.Identity || n.Kind == graph.NoOp) {
			u.device, u.level = n.Device, 1
		}
		for _, c := range around(places[n]) {
			if whole[c].joins(whole[c]) {
				u = whole[c]
			}
		}
		units[n.ID] = u
	}
	return units
}
