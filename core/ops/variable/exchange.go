package variable

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Exchange lets change read and replace the values of variables, as one step among all their
// clients. It gets the place of each owned value, which holds nil while the variable is unset.
// A variable that is listed twice has one place.
func Exchange(resources []*tensor.Tensor, change func(places []**tensor.Tensor) error) error {
	variables, err := lists.TryMap(resources, Of)
	if err != nil {
		return err
	}
	// Everyone locks in the order of addresses.
	byAddress := func(a, b *Variable) int { return cmp.Compare(uintptr(unsafe.Pointer(a)), uintptr(unsafe.Pointer(b))) }
	distinct := slices.Compact(slices.SortedFunc(slices.Values(variables), byAddress))
	for _, v := range distinct {
		v.mu.Lock()
	}
	defer func() {
		for _, v := range distinct {
			v.mu.Unlock()
		}
	}()
	return change(lists.Map(variables, func(v *Variable) **tensor.Tensor { return &v.value }))
}
