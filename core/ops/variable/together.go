package variable

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// UpdateTogether lets change overwrite the values of distinct variables, as one step among all
// their clients. A value that is shared is copied first, so a lack of memory changes none.
func UpdateTogether(resources []*tensor.Tensor, change func(values []*tensor.Tensor) error) (err error) {
	variables := make([]*Variable, len(resources))
	for i, resource := range resources {
		if variables[i], err = Of(resource); err != nil {
			return err
		}
		if slices.Contains(variables[:i], variables[i]) {
			return status.Invalidf("is given one variable twice")
		}
	}
	// Everyone locks in the order of addresses.
	byAddress := func(a, b *Variable) int { return cmp.Compare(uintptr(unsafe.Pointer(a)), uintptr(unsafe.Pointer(b))) }
	for _, v := range slices.SortedFunc(slices.Values(variables), byAddress) {
		v.mu.Lock()
		defer v.mu.Unlock()
		if v.value == nil {
			return errUnset
		}
		if !v.value.Exclusive() {
			own, err := v.value.Clone()
			if err != nil {
				return err
			}
			v.value.Release()
			v.value = own
		}
	}
	return change(lists.Map(variables, func(v *Variable) *tensor.Tensor { return v.value }))
}
