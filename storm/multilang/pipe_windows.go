package multilang

import "os"

func outputPipe() (r, w *os.File, err error) { return os.Pipe() }

// tryWrite leaves everything to the writer, since a write to a pipe may always wait here.
func tryWrite(*os.File, []byte) int { return 0 }
