package graph

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/tensorwire/tensorwire/core/ops"
	"github.com/tensorwire/tensorwire/core/tensor"
)

// Fingerprint returns text that two sets of attributes share only if they are equal.
func Fingerprint(attrs ops.Attrs) string { return string(appendFingerprint(nil, attrs)) }

func appendFingerprint(text []byte, value any) []byte {
	text = append(text, '{')
	switch value := value.(type) {
	case ops.Attrs:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			text = appendFingerprint(fmt.Appendf(text, "%q", name), value[name])
		}
	case ops.FuncRef:
		text = appendFingerprint(fmt.Appendf(text, "func %q", value.Name), value.Attrs)
	case []ops.FuncRef:
		for _, element := range value {
			text = appendFingerprint(text, element)
		}
	case *tensor.Tensor:
		text = fmt.Appendf(text, "%v %v %x %#v", value.DType(), value.Shape(), sha256.Sum256(value.Retain().Bytes()), value.Object())
		value.Release()
	case []*tensor.Tensor:
		for _, element := range value {
			text = appendFingerprint(text, element)
		}
	default:
		text = fmt.Appendf(text, "%T %#v", value, value)
	}
	return append(text, '}')
}
