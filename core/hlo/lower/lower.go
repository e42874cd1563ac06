// Package lower registers the lowering of each op that has one. A file holds a family of ops.
package lower
