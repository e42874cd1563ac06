// Package lower registers the lowering of each op that has one. A file or a subpackage holds a family of ops.
package lower

import (
	// These register their families.
	_ "github.com/tensorwire/tensorwire/core/hlo/lower/elementwise"
	_ "github.com/tensorwire/tensorwire/core/hlo/lower/nn"
	_ "github.com/tensorwire/tensorwire/core/hlo/lower/random"
	_ "github.com/tensorwire/tensorwire/core/hlo/lower/reduce"
)
