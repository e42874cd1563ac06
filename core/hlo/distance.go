package hlo

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/tensor"
)

// In a loop only the device knows the bounds of x[i:i+k], but how they were computed shows the length.

// maxFollowed bounds the elements of a value whose arithmetic is remembered, and maxVisits the work of following it.
const maxFollowed, maxVisits = tensor.MaxRank, 256

var followedOps = []string{"AddV2", "Add", "Sub", "Neg", "Mul", "Pack", "Cast"}

func (c *Call) noteArithmetic(results []*Value) {
	if !slices.Contains(followedOps, c.Op.Name) || results[0].Shape.Size() > maxFollowed || results[0].Rank() > 1 {
		return
	}
	unusable := func(v *Value) bool { return v.name == results[0].name || !tensor.Indices.Has(v.DType) }
	if !tensor.Indices.Has(results[0].DType) || slices.ContainsFunc(c.In, unusable) || c.In[0].DType.Size() > results[0].DType.Size() {
		return
	}
	if c.arithmetic == nil {
		c.arithmetic = map[string]*Call{}
	}
	c.arithmetic[results[0].name] = c
}

// sum is a constant plus multiples of elements.
type sum struct {
	constant int
	terms    []term
	// fixes lets the program depend on the elements that the host knows.
	fixes  bool
	visits int
}

type term struct {
	of             *Value
	number, factor int
}

// known returns an element of v, if that is a constant or may become one.
func (s *sum) known(v *Value, number int, mayFix bool) (int, bool) {
	if v.recipe == nil || !v.recipe.fixed && (!mayFix || !s.fixes) {
		return 0, false
	}
	ints, _ := v.b.fix(v).Ints()
	return ints[number%len(ints)], true
}

func (s *sum) add(v *Value, number, factor int) {
	number %= v.Shape.Size() // which broadcasts a single element
	if n, is := s.known(v, number, false); is {
		s.constant += n * factor
		return
	}
	if s.visits++; s.visits < maxVisits && v.b.arithmetic[v.name] != nil && s.addResult(v.b.arithmetic[v.name], number, factor) {
		return
	}
	if i := slices.IndexFunc(s.terms, func(t term) bool { return t.of.name == v.name && t.number == number }); i >= 0 {
		s.terms[i].factor += factor
	} else {
		s.terms = append(s.terms, term{v, number, factor})
	}
}

// addResult reports whether it could add the result of a call by its inputs.
func (s *sum) addResult(c *Call, number, factor int) bool {
	switch c.Op.Name {
	case "Mul":
		for _, mayFix := range []bool{false, true} {
			for i, operand := range c.In {
				if n, is := s.known(operand, number, mayFix); is {
					s.add(c.In[1-i], number, factor*n)
					return true
				}
			}
		}
		return false
	case "Pack":
		s.add(c.In[number], 0, factor)
	case "Sub":
		s.add(c.In[0], number, factor)
		s.add(c.In[1], number, -factor)
	case "Neg":
		s.add(c.In[0], number, -factor)
	default:
		for _, operand := range c.In {
			s.add(operand, number, factor)
		}
	}
	return true
}

func (s *sum) total() (int, bool) {
	for _, t := range s.terms {
		if t.factor == 0 {
			continue
		}
		n, is := s.known(t.of, t.number, true)
		if !is {
			return 0, false
		}
		s.constant += n * t.factor
	}
	return s.constant, true
}

// Fixed returns an element of an int32 or int64 value, if that is the same in every run.
func (x *Value) Fixed(number int) (int, bool) {
	for c := x.b.arithmetic[x.name]; c != nil && c.Op.Name == "Pack"; c = x.b.arithmetic[x.name] {
		x, number = c.In[number], 0
	}
	return new(sum).known(x, number, false)
}

// Distance returns how far an element of to is above the same one of from, if that is the same in every
// run in which nothing overflows. With fixes, it may make the program depend on what the host knows.
func Distance(from, to *Value, number int, fixes bool) (int, bool) {
	s := sum{fixes: fixes}
	s.add(to, number, 1)
	s.add(from, number, -1)
	return s.total()
}

// HostKnows reports whether the host can compute all the values before a run.
func HostKnows(values ...*Value) bool {
	return !slices.ContainsFunc(values, func(v *Value) bool { return v.recipe == nil })
}

// Assume lets a program with a loop rely on a scalar bool. If that does not hold, the program
// changes nothing, and the host takes the loop through its iterations, where it knows more.
func (b *Builder) Assume(holds *Value) {
	if !b.hasLoop {
		Decline("a size depends on a value that the program computes")
	}
	b.noteFailure(holds, outOfTurns, nil)
}
