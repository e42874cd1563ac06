package all

import _ "github.com/tensorwire/tensorwire/core/ops/random" // registers its ops
