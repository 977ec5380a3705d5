// Package webhook takes tuples from HTTP requests, and sends tuples as HTTP requests.
package webhook

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/framework/topo"
)

// A Listener says where a spout takes POST requests, on any path.
type Listener struct {
	// Address is host:port. With no host it is loopback; write 0.0.0.0:port for every interface.
	Address string
	// Token, if set, must be sent as "Authorization: Bearer TOKEN".
	Token string
	// MaxBody is the size in bytes of the largest body that is taken. The default is 1 MiB.
	MaxBody int64
}

// Read adds a spout that emits the body of each request as one tuple, and answers 204 once that has committed.
//
// A body that cannot be decoded is answered with 400 and the cause. After a 503, or no answer, the tuple may or may not
// have committed, so a client that sends it again gets at least once. Each runner that holds one of the tasks listens.
func Read[T any](b *topo.Builder, name string, on Listener, f format.Message[T]) *topo.Node[topo.SpoutFunc[T], T] {
	_, err := f.Decoder()
	return listen(b, name, on, err, func(ctx context.Context, body []byte) ([]T, error) {
		decode, err := f.Decoder()
		if err != nil {
			return nil, err
		}
		tuple := make([]T, 1)
		return tuple, decode(ctx, body, &tuple[0])
	})
}

// maxRows bounds what a compressed body can swell to.
const maxRows = 1 << 20

// ReadRows is Read for bodies of many rows, such as JSON Lines or CSV. A request's rows commit all together, and one bad
// row refuses them all.
func ReadRows[T any](b *topo.Builder, name string, on Listener, f format.Stream[T]) *topo.Node[topo.SpoutFunc[T], T] {
	_, err := f.NewReader(bytes.NewReader(nil), format.ReadOptions{})
	return listen(b, name, on, err, func(_ context.Context, body []byte) (rows []T, _ error) {
		reader, err := f.NewReader(bytes.NewReader(body), format.ReadOptions{})
		for err == nil && len(rows) <= maxRows {
			var row T
			if err = reader.Read(&row); err == io.EOF { // a wrapped one is a body that is cut short
				return rows, nil
			}
			rows = append(rows, row)
		}
		return nil, cmp.Or(err, fmt.Errorf("the body has more than %d rows", maxRows))
	})
}

// callTuples is how many tuples end a call of the spout, once a request is whole.
const callTuples = 1024

func listen[T any](b *topo.Builder, name string, on Listener, formatErr error, decode func(context.Context, []byte) ([]T, error)) *topo.Node[topo.SpoutFunc[T], T] {
	if strings.HasPrefix(on.Address, ":") {
		on.Address = "127.0.0.1" + on.Address
	}
	_, _, err := net.SplitHostPort(on.Address)
	if on.MaxBody = cmp.Or(on.MaxBody, 1<<20); on.MaxBody < 0 {
		err = errors.Join(err, errors.New("MaxBody is negative"))
	}
	if err = errors.Join(err, formatErr); err != nil {
		b.Fail(fmt.Errorf("%s: %w", name, err))
	}
	s := &server[T]{Listener: on, decode: decode, requests: make(chan request[T]), memory: semaphore.NewWeighted(heldBytes + on.MaxBody)}
	return topo.AddSpout(b, name, func(t *topo.Task) (topo.SpoutFunc[T], error) {
		return func(ctx context.Context, out topo.Out[T]) error {
			var r request[T]
			select {
			case r = <-s.requests:
			case <-ctx.Done():
				return nil
			}
			for emitted := 0; ; {
				outcome := r.committed
				t.AfterCommit(func() { outcome <- true })
				t.AfterAbort(func() { outcome <- false })
				for _, row := range r.rows {
					out.Emit(row)
				}
				if emitted += len(r.rows); emitted >= callTuples {
					return nil
				}
				select {
				case r = <-s.requests:
				default:
					return nil
				}
			}
		}, s.join(t)
	})
}
