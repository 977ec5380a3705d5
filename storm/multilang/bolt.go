package multilang

import (
	"context"
	"errors"
	"time"

	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/storm/tuple"
)

type output struct{ out topo.Out[tuple.Row] }
type emitter struct{ streams map[string]*output }
type bolt struct{ emitter *emitter }
type spout struct{ emitter *emitter }

func object(m map[string]any) tuple.Row { return tuple.Row{Names: []string{"conf"}, Values: []any{m}} }

func (c *Component) openBolt(*topo.Task) (*bolt, error) {
	return nil, topo.Fatal(errors.ErrUnsupported)
}
func (c *Component) openSpout(*topo.Task) (*spout, error) {
	return nil, topo.Fatal(errors.ErrUnsupported)
}
func (*bolt) Execute(context.Context, topo.None, topo.Out[tuple.Row]) error {
	return errors.ErrUnsupported
}
func (*bolt) tick(context.Context, time.Time, topo.Out[tuple.Row]) error {
	return errors.ErrUnsupported
}
func (*bolt) receive(tuple.Row, []string) error                { return errors.ErrUnsupported }
func (*spout) Next(context.Context, topo.Out[tuple.Row]) error { return errors.ErrUnsupported }
