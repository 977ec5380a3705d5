package runner

import "github.com/freshet-stream/freshet/framework/internal/suggest"

// Nearest lets a Loader word its mistakes as the runner does. It returns the end of a sentence about an unknown name:
// the known one that is close to it, or else all of them.
func Nearest(name string, known []string) string { return suggest.Nearest(name, known) }
