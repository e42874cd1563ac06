package variable

import (
	"slices"

	"github.com/tensorwire/tensorwire/core/lists"
	"github.com/tensorwire/tensorwire/core/status"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// UpdateTogether lets change overwrite the values of distinct variables, as one step among all
// their clients. A value that is shared is copied first, so a lack of memory changes none.
func UpdateTogether(resources []*tensor.Tensor, change func(values []*tensor.Tensor) error) error {
	return Exchange(resources, func(places []**tensor.Tensor) error {
		for i, place := range places {
			switch value := *place; {
			case slices.Contains(places[:i], place):
				return status.Invalidf("is given one variable twice")
			case value == nil:
				return errUnset
			case !value.Exclusive():
				own, err := value.Clone()
				if err != nil {
					return err
				}
				value.Release()
				*place = own
			}
		}
		return change(lists.Map(places, func(place **tensor.Tensor) *tensor.Tensor { return *place }))
	})
}
