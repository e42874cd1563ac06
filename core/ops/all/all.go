// Package all registers every op. Each family adds a file here that imports it.
package all
