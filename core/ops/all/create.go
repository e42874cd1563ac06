package all

import _ "github.com/tensorwire/tensorwire/core/ops/create" // registers its ops
