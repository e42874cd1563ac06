package all

import _ "github.com/tensorwire/tensorwire/core/ops/fft" // registers its ops
