package all

import _ "github.com/tensorwire/tensorwire/core/ops/layout" // registers its ops
