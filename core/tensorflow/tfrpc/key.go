package tfrpc

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tensorwire/tensorwire/core/rendezvous"
	"github.com/tensorwire/tensorwire/core/status"
)

// CopyName names the one edge of a copy, which has no name in our own protocol.
const CopyName = "copy"

// FormatKey returns the rendezvous key of an edge. TensorFlow matches keys as strings.
func FormatKey(edge rendezvous.Edge) string {
	return fmt.Sprintf("%s;%016x;%s;%s;%d:%d", edge.From, edge.Incarnation, edge.To, edge.Name, edge.Frame, edge.Iteration)
}

// ParseKey is the inverse of FormatKey.
func ParseKey(key string) (rendezvous.Edge, error) {
	if parts := strings.SplitN(key, ";", 6); len(parts) == 5 && parts[0] != "" && parts[2] != "" && parts[3] != "" {
		frameText, iterationText, _ := strings.Cut(parts[4], ":")
		incarnation, badIncarnation := strconv.ParseUint(parts[1], 16, 64)
		frame, badFrame := strconv.ParseUint(frameText, 10, 64)
		iteration, badIteration := strconv.ParseInt(iterationText, 10, 64)
		if badIncarnation == nil && badFrame == nil && badIteration == nil {
			return rendezvous.Edge{
				Key:  rendezvous.Key{Name: parts[3], Frame: frame, Iteration: iteration},
				From: parts[0], To: parts[2], Incarnation: incarnation,
			}, nil
		}
	}
	return rendezvous.Edge{}, status.Invalidf("%.300q is not a rendezvous key", key)
}
