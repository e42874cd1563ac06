package native

import "github.com/tensorwire/tensorwire/core/remote/link"

// AddProgress adds how far the session's uploads and downloads have come.
func (s *session) AddProgress(up, down *link.Progress) { s.link.AddProgress(up, down) }
