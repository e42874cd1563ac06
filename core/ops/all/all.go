// Package all registers every op.
package all

import (
	_ "github.com/tensorwire/tensorwire/core/ops/attention" // each family registers its ops
	_ "github.com/tensorwire/tensorwire/core/ops/check"
	_ "github.com/tensorwire/tensorwire/core/ops/conv"
	_ "github.com/tensorwire/tensorwire/core/ops/create"
	_ "github.com/tensorwire/tensorwire/core/ops/elementwise"
	_ "github.com/tensorwire/tensorwire/core/ops/fft"
	_ "github.com/tensorwire/tensorwire/core/ops/files"
	_ "github.com/tensorwire/tensorwire/core/ops/index"
	_ "github.com/tensorwire/tensorwire/core/ops/layout"
	_ "github.com/tensorwire/tensorwire/core/ops/linalg"
	_ "github.com/tensorwire/tensorwire/core/ops/nn"
	_ "github.com/tensorwire/tensorwire/core/ops/optim"
	_ "github.com/tensorwire/tensorwire/core/ops/order"
	_ "github.com/tensorwire/tensorwire/core/ops/random"
	_ "github.com/tensorwire/tensorwire/core/ops/reduce"
	_ "github.com/tensorwire/tensorwire/core/ops/variable"
	_ "github.com/tensorwire/tensorwire/core/ops/variant"
)
