//go:build !noparquet

package main

import _ "github.com/tensorwire/tensorwire/core/ops/files/parquet" // see formats.go
