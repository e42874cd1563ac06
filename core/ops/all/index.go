package all

import _ "github.com/tensorwire/tensorwire/core/ops/index" // registers its ops
