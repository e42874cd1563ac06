package all

import _ "github.com/tensorwire/tensorwire/core/ops/nn" // registers its ops
