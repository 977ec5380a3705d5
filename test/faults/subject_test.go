//go:build linux

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/freshet-stream/freshet/connectors/file"
	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/connectors/postgres"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/internal/clock"
)

// An event is the input of every workload. Event n is on partition n % tasks, and is byte n of the tape that the spout reads.
type event struct {
	N     int
	Trick trick
}

// A trick is how the user's code treats an event.
type trick int

const (
	plain trick = iota
	panics
	dawdles
	floods
	closes // it is one of the last, and its time closes every window
)

const (
	tasks     = 4
	floodSize = 1_000_000
	accounts  = 500
	opening   = 100 // each account's first balance
)

// draw gives an event's properties, each under a number of its own.
func (e event) draw(property uint64, below int) int {
	return rand.New(rand.NewPCG(uint64(e.N), property)).IntN(below)
}

func (e event) key() int  { return e.draw(1, 7) }
func (e event) from() int { return e.draw(2, accounts) }
func (e event) to() int   { return e.draw(3, accounts) }
func (e event) sum() int  { return 1 + e.draw(4, opening) }
func (e event) bad() bool { return e.N%97 == 96 }

// millis is the event's time, which is up to four seconds out of order.
func (e event) millis() int {
	at := 1_600_000_000_000 + 50*e.N - e.draw(5, 4000)
	if e.Trick == closes {
		at += 3_600_000
	}
	return at
}

var played sync.Map

// play does an event's trick the first time that a component meets it in this process.
func (e event) play(component string) {
	if e.Trick != panics && e.Trick != dawdles {
		return
	}
	if _, again := played.LoadOrStore(fmt.Sprint(component, e.N), nil); again {
		return
	}
	if e.Trick == panics {
		panic("a trick")
	}
	time.Sleep(time.Duration(10<<e.draw(6, 9)) * time.Millisecond)
}

// A result is a record of the output topic. Each kind gives the numbers its own meanings.
type result struct {
	Kind string
	V    []int
}

func say(kind string, v ...int) result { return result{kind, v} }

// A layout is a topology that is being wired.
type layout struct {
	*topo.Builder
	name, dir, postgres string
	read                func() topo.Source[event]
}

func (l *layout) write(results topo.Source[result]) {
	kafka.Write(results, l.name+".out", format.JSON[result]())
}

var subject = topo.Define("subject", "", func(b *topo.Builder) {
	b.Tasks(tasks)
	l := &layout{Builder: b, name: topo.Setting(b, "name", ""), dir: topo.Setting(b, "dir", ""), postgres: topo.Setting(b, "postgres", "")}
	l.read = sync.OnceValue(func() topo.Source[event] {
		return kafka.Read(b, "read", kafka.Topic(l.name+".in"), format.JSON[event]()).
			EventTime(func(e event) time.Time { return time.UnixMilli(int64(e.millis())) }).
			IdleAfter(24 * time.Hour) // an idle partition's events could rightly be late
	})
	for name := range strings.SplitSeq(topo.Setting(b, "workloads", ""), ",") {
		workloads[name].wire(l)
	}
})

var groupings = []string{"shuffle", "none", "fields", "partial-key", "all", "global", "direct", "local", "forward", "custom"}

// A sender emits each event on a stream for each grouping.
type sender struct {
	streams map[string]*topo.Out[event]
}

func (s *sender) Execute(_ context.Context, e event, flood topo.Out[int]) error {
	for name, out := range s.streams {
		if name == "direct" {
			out.EmitDirect(e.draw(7, tasks), e)
		} else {
			out.Emit(e)
		}
	}
	for i := 0; i < floodSize && e.Trick == floods; i++ {
		flood.Emit(i)
	}
	if e.N%2 == 0 {
		e.play("send")
	}
	return nil
}

// A receiver numbers what it gets.
type receiver struct {
	task    *topo.Task
	count   *topo.Value[int]
	digests *topo.Map[int, int] // of the flood so far, by sender
}

func (r *receiver) receipt(_ context.Context, e event, out topo.Out[result]) error {
	*r.count.Edit()++
	from := r.task.Origin()
	out.Emit(say(from.Stream, e.N, from.Task, r.task.Index(), r.count.Get()))
	if e.N%2 == 1 && from.Stream == "shuffle" {
		e.play("receive")
	}
	return nil
}

func (r *receiver) Execute(_ context.Context, i int, out topo.Out[result]) error {
	from := r.task.Origin().Task
	digest := r.digests.Edit(from)
	if *digest = (*digest*31 + i + 1) % 1_000_000_007; i == floodSize-1 {
		out.Emit(say("flood", from, *digest))
		r.digests.Delete(from)
	}
	return nil
}

func wireGroupings(l *layout) {
	send := topo.AddBolt(l.Builder, "send", func(*topo.Task) (*sender, error) {
		s := &sender{map[string]*topo.Out[event]{}}
		for _, name := range groupings {
			s.streams[name] = new(topo.Out[event])
		}
		return s, nil
	}, topo.Chain(l.read()))
	stream := func(name string) topo.Source[event] {
		return topo.AddOutput(send, name, func(s *sender) *topo.Out[event] { return s.streams[name] })
	}
	receive := topo.AddBolt(l.Builder, "receive", func(t *topo.Task) (*receiver, error) {
		return &receiver{t, topo.TaskValue[int](t, "count"), topo.TaskMap[int, int](t, "digests")}, nil
	}, topo.Forward(send))
	for _, grouping := range []topo.Grouping[event]{
		topo.Shuffle(stream("shuffle")), topo.NoGrouping(stream("none")), topo.Fields(stream("fields"), event.key),
		topo.PartialKey(stream("partial-key"), event.key), topo.All(stream("all")), topo.Global(stream("global")),
		topo.Direct(stream("direct")), topo.LocalOrShuffle(stream("local")), topo.Forward(stream("forward")),
		topo.Custom(stream("custom"), func(e event, _ int, dst []int) []int { return append(dst, customTasks(e)...) }),
	} {
		topo.AddInput(receive, grouping, (*receiver).receipt)
	}
	l.write(receive)
}

func customTasks(e event) []int { return [][]int{nil, {2}, {0, 3}}[e.N%3] }

// openTape is a spout of the events on the tape, which its tasks take in turn.
func (l *layout) openTape(t *topo.Task) (topo.SpoutFunc[event], error) {
	taken := topo.TaskValue[int](t, "taken")
	tape, err := os.Open(filepath.Join(l.dir, "tape"))
	t.Cleanup(func() { tape.Close() })
	return func(ctx context.Context, out topo.Out[event]) error {
		n, mark := taken.Get()*t.Count()+t.Index(), []byte{0}
		if read, _ := tape.ReadAt(mark, int64(n)); read == 0 {
			clock.Sleep(ctx, 20*time.Millisecond)
			return nil
		}
		e := event{n, trick(mark[0])}
		*taken.Edit()++
		if out.Emit(e); n%2 == 0 {
			e.play("orders")
		}
		return nil
	}, err
}

type account struct {
	Change, Entries int
	// Ballast makes the state outgrow a small memory, and its changelog need trimming.
	Ballast string
}

// A bank refuses a transfer that would overdraw, so its results depend on the order in which things reach it.
type bank struct {
	account *topo.Value[account]
	credits topo.Out[event]
}

func (b *bank) enter(kind string, e event, number, sum int, out topo.Out[result]) {
	a := b.account.Edit()
	a.Change, a.Entries, a.Ballast = a.Change+sum, a.Entries+1, strings.Repeat(fmt.Sprintf("%8d", e.N), 512)
	out.Emit(say(kind, e.N, number, a.Entries, opening+a.Change))
}

func (b *bank) Execute(_ context.Context, e event, out topo.Out[result]) error {
	if opening+b.account.Get().Change < e.sum() {
		b.enter("refusal", e, e.from(), 0, out)
	} else {
		b.enter("debit", e, e.from(), -e.sum(), out)
		b.credits.Emit(e)
	}
	if e.N%2 == 1 {
		e.play("bank")
	}
	if e.bad() {
		return topo.Bad(fmt.Errorf("transfer %d is forged", e.N))
	}
	return nil
}

func wireTransfers(l *layout) {
	orders := topo.AddSpout(l.Builder, "orders", l.openTape).Tasks(2)
	node := topo.AddBolt(l.Builder, "bank", func(t *topo.Task) (*bank, error) {
		return &bank{account: topo.KeyedValue[account](t, "account")}, nil
	}, topo.Fields(orders, event.from))
	credits := topo.AddOutput(node, "credits", func(b *bank) *topo.Out[event] { return &b.credits })
	topo.AddInput(node, topo.Fields(credits, event.to).Feedback(), func(b *bank, _ context.Context, e event, out topo.Out[result]) error {
		b.enter("credit", e, e.to(), e.sum(), out)
		return nil
	})
	l.write(node)
}

// An alarm counts, a second after each event, its key's events in that second.
type alarm struct {
	task  *topo.Task
	times *topo.Map[int, int] // by event
}

func (a *alarm) Execute(_ context.Context, e event, _ topo.Out[result]) error {
	a.times.Set(e.N, e.millis())
	timer := topo.Timer{Time: time.UnixMilli(int64(e.millis() + 1000)), Tag: int64(e.N)}
	a.task.SetTimer(timer)
	a.task.SetClockTimer(timer)
	return nil
}

func (a *alarm) ring(_ context.Context, timer topo.Timer, out topo.Out[result]) error {
	n, count := int(timer.Tag), 0
	for _, at := range a.times.All() {
		if at > a.times.Get(n) && at < int(timer.Time.UnixMilli()) {
			count++
		}
	}
	a.times.Delete(n)
	out.Emit(say("timer", n, count))
	return nil
}

func wireTime(l *layout) {
	events := flow.From(l.read()).Filter(func(e event) bool { return e.Trick != closes })
	counts := flow.KeyBy(events, event.key).Window(flow.Sliding(3*time.Second, time.Second)).Count("window")
	l.write(flow.Map(counts, func(r flow.Result[int, int64]) result { return say("window", r.Key, int(r.Start.Unix()), int(r.Value)) }))

	alarms := topo.AddBolt(l.Builder, "alarm", func(t *topo.Task) (*alarm, error) {
		return &alarm{t, topo.KeyedMap[int, int](t, "times")}, nil
	}, topo.Fields(events, event.key))
	topo.AddInput(alarms, topo.Timers(), (*alarm).ring)
	topo.AddInput(alarms, topo.ClockTimers(), func(_ *alarm, _ context.Context, timer topo.Timer, out topo.Out[result]) error {
		out.Emit(say("clock-timer", int(timer.Tag)))
		return nil
	})
	l.write(alarms)

	even, odd := events.Split(func(e event) bool { return e.N%2 == 0 })
	l.write(flow.IntervalJoin(flow.KeyBy(even, event.key), flow.KeyBy(odd, event.key), "join", 0, time.Second, flow.Left, func(left, right *event) result {
		if left.play("join"); right == nil {
			return say("join", left.N)
		}
		return say("join", left.N, right.N)
	}))
}

type row struct{ N int }

func wireSinks(l *layout) {
	rows := flow.Map(l.read(), func(e event) row {
		e.play("rows")
		return row{e.N}
	})
	file.Write(l.Builder, "files", topo.Shuffle(rows), filepath.Join(l.dir, "files"), format.JSON[row](), file.RollEvery(time.Second))
	if l.postgres != "" {
		postgres.Write(rows, "table", postgres.Table{URL: l.postgres, Name: "rows"})
	}
}

// wireCount is the least topology with an edge and state. It runs alone.
func wireCount(l *layout) {
	l.write(topo.AddBolt(l.Builder, "count", func(t *topo.Task) (topo.BoltFunc[event, result], error) {
		count := topo.KeyedValue[int](t, "count")
		return func(_ context.Context, e event, out topo.Out[result]) error {
			*count.Edit()++
			out.Emit(say("count", e.N, count.Get()))
			return nil
		}, nil
	}, topo.Fields(l.read(), event.from)))
}
