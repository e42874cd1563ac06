package all

import _ "github.com/tensorwire/tensorwire/core/ops/variable" // registers its ops
