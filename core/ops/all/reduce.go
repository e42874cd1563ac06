package all

import _ "github.com/tensorwire/tensorwire/core/ops/reduce" // registers its ops
