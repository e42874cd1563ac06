package all

import _ "github.com/tensorwire/tensorwire/core/ops/variant" // registers its ops
