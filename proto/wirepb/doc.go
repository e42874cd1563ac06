// Package wirepb holds the messages of our own protocol.
package wirepb
