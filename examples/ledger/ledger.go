// Package ledger moves made-up money between accounts for ever. However runners come, go or crash, the books balance.
//
//	go run ./cmd/runner run ledger --set rate=1000
package ledger

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/freshet-stream/freshet/connectors/console"
	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/framework/topo"
)

const accounts = 100

// Topology has each task of the accounts bolt report every five seconds, in whichever runner holds it.
var Topology = topo.Define("ledger", "Keep the balances of an endless flow of payments (--set rate=N)", func(b *topo.Builder) {
	payments := generator.New(b, "payments", makePayment, generator.Rate(topo.Setting(b, "rate", 1000.0)))
	entries := topo.AddBolt(b, "post", topo.Func(post), topo.Shuffle(payments))
	reports := topo.AddBolt(b, "accounts", newBook, topo.Fields(entries, func(e entry) int { return e.Account }))
	topo.AddInput(reports, topo.Ticks(5*time.Second), (*book).report)
	console.Print(b, "print", topo.Chain(reports))
})

type payment struct {
	From, To int
	Cents    int64
}

// makePayment depends only on n, so that a replay makes the same payment.
func makePayment(n int64) payment {
	r := rand.New(rand.NewPCG(uint64(n), 0))
	return payment{r.IntN(accounts), r.IntN(accounts), 1 + r.Int64N(10_000)}
}

type entry struct {
	Account int
	Cents   int64
}

// post turns a payment into a debit and a credit.
func post(_ context.Context, p payment, out topo.Out[entry]) error {
	out.Emit(entry{p.From, -p.Cents})
	out.Emit(entry{p.To, p.Cents})
	return nil
}

// A book holds the accounts of one task.
type book struct {
	task    *topo.Task
	balance *topo.Value[int64]
	entries *topo.Value[int64]
}

func newBook(t *topo.Task) (*book, error) {
	return &book{t, topo.KeyedValue[int64](t, "balance"), topo.TaskValue[int64](t, "entries", topo.CarrySum())}, nil
}

func (b *book) Execute(_ context.Context, e entry, _ topo.Out[string]) error {
	*b.balance.Edit() += e.Cents
	*b.entries.Edit()++
	return nil
}

func (b *book) report(_ context.Context, _ time.Time, out topo.Out[string]) error {
	var cents int64
	for range topo.Keys[int](b.balance) {
		cents += b.balance.Get()
	}
	out.Emit(fmt.Sprintf("task %d: %d entries, %d cents", b.task.Index(), b.entries.Get(), cents))
	return nil
}
