package all

import _ "github.com/tensorwire/tensorwire/core/ops/elementwise" // registers its ops
