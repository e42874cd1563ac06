// Package wiregrpc holds the stubs of our extension service.
package wiregrpc
