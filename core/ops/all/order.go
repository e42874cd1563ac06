package all

import _ "github.com/tensorwire/tensorwire/core/ops/order" // registers its ops
