package main

// The client's extension reads no such files, so it does not link these.
import _ "github.com/tensorwire/tensorwire/core/ops/files/zarr"
