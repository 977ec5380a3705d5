package runner

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-stream/freshet/framework/internal/ops"
)

func TestAReplayThatARescaleOvertakesSendsNothing(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	local, err := StartLocal(ctx, Config{Log: slog.New(slog.DiscardHandler)})
	must(err)
	defer func() { must(local.Shutdown()) }()
	client, broker := local.session.client, local.session.config.Brokers[0]
	t.Setenv("FRESHET_BROKERS", broker)
	await := func(test func(*ops.View) bool) {
		t.Helper()
		_, err := client.Await(ctx, "picky", func(v *ops.View) (bool, error) { return test(v), nil })
		must(err)
	}
	producer, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.TransactionalID("slow"), kgo.TransactionTimeout(2*time.Minute))
	must(err)
	defer producer.Close()
	begin := func(topic string) {
		must(producer.BeginTransaction())
		must(producer.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte("a")}).FirstErr())
	}
	must(local.Submit(ctx, picky, Submission{Settings: map[string]string{"source": "a"}}))
	begin("in")
	must(producer.EndTransaction(ctx, kgo.TryCommit))
	await(func(v *ops.View) bool { return v.State == ops.Failing })
	expect(t, "skip picky", 0)
	must(local.Submit(ctx, picky, Submission{}))

	begin("freshet.picky.dead") // which holds the replay up once it has begun
	refusal := make(chan error)
	go func() {
		_, err := client.Replay(ctx, "picky", ops.LetterQuery{})
		refusal <- err
	}()
	for begun := false; !begun; time.Sleep(10 * time.Millisecond) {
		known, err := kadm.NewClient(producer).ListTransactions(ctx, nil, nil)
		must(err)
		_, begun = known["freshet.picky.replay"]
	}
	expect(t, "rescale picky --tasks 3", 0)
	must(producer.EndTransaction(ctx, kgo.TryAbort))
	if err := <-refusal; err == nil {
		t.Error("the replay has sent its letter to the former generation")
	}
	expect(t, "dlq replay picky --all", 0, "Sent 1 ")
	await(func(v *ops.View) bool { return v.Components[1].Out == 3 })
}
