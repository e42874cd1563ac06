package all

import _ "github.com/tensorwire/tensorwire/core/ops/files" // registers its ops
