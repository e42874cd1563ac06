package all

import _ "github.com/tensorwire/tensorwire/core/ops/check" // registers its ops
