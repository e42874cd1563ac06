package all

import _ "github.com/tensorwire/tensorwire/core/ops/linalg" // registers its ops
