package runner

import (
	"context"
	"log/slog"

	"github.com/spf13/pflag"

	"github.com/freshet-stream/freshet/framework/internal/ops"
)

// A sidecar runs beside the topologies of the run and serve commands. It adds its flags, and returns how to start it.
// By then each flag holds its value, whether that came from the command line, a FRESHET_ variable or the settings file.
// An error from start ends the command, and stop is called after the topologies have stopped.
type sidecar func(flags *pflag.FlagSet) (start func(ctx context.Context, p *process) (stop func(), err error))

// sidecars is added to by the files that define them.
var sidecars []sidecar

// A process is what a sidecar sees of its runner, which is connected and has not yet deployed anything.
type process struct {
	// ID is the runner's, as in ops.Task.Runner.
	ID  string
	API ops.API
	Log *slog.Logger
	// Embedded is set if the broker is inside this process.
	Embedded bool
	// Serving is set if it waits for submitted topologies.
	Serving bool
	// Topologies names those that run here now.
	Topologies func() []string
	// Ready returns nil if every task that this runner holds is running, and otherwise why not. It asks nothing of Kafka.
	Ready func() error
	// Secret resolves the references to secrets in a flag's value, and keeps the whole result out of logs and reports.
	Secret func(value string) (string, error)
}
