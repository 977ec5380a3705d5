package multilang

import "time"

// Tests look at what a child does as it exits, however busy the machine is.
func init() { exitGrace = 5 * time.Second }
