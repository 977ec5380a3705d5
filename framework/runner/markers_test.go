package runner

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/framework/topo"
)

func TestStopDuringTheWaitForMarkersStillCountsTheCommit(t *testing.T) {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1))
	noError(t, err)
	defer broker.Close()
	ctx, stop := context.WithCancel(t.Context())
	broker.ControlKey(kmsg.DescribeTransactions.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		id := request.(*kmsg.DescribeTransactionsRequest).TransactionalIDs[0]
		if !strings.Contains(id, "refuse") {
			return nil, nil, false
		}
		stop()
		response := request.ResponseKind().(*kmsg.DescribeTransactionsResponse)
		response.TransactionStates = []kmsg.DescribeTransactionsResponseTransactionState{{TransactionalID: id, State: "PrepareCommit"}}
		return response, nil, true
	})
	outcomes := make(chan string, 16)
	_ = Run(ctx, Config{Brokers: broker.ListenAddrs(), DataDir: t.TempDir()}, topo.Define("slow", "", func(b *topo.Builder) {
		topo.AddBolt(b, "refuse", func(task *topo.Task) (topo.BoltFunc[int, topo.None], error) {
			return func(context.Context, int, topo.Out[topo.None]) error {
				task.DeadLetter("a test", nil, errors.New("refused"))
				task.AfterCommit(func() { outcomes <- "commit" })
				task.AfterAbort(func() { outcomes <- "abort" })
				return nil
			}, nil
		}, topo.Global(generator.Values(b, "one", 1)))
	}))
	if stopped := ctx.Err() != nil; !stopped || len(outcomes) != 1 || <-outcomes != "commit" {
		t.Errorf("the task did not hear of the commit alone; whether it waited for the markers: %t", stopped)
	}
}
