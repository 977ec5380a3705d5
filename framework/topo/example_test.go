package topo_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/freshet-stream/freshet/connectors/console"
	"github.com/freshet-stream/freshet/connectors/generator"
	"github.com/freshet-stream/freshet/framework/runner"
	"github.com/freshet-stream/freshet/framework/topo"
)

// A spout keeps its position in state, so that it goes on from its last commit after a crash.
func ExampleAddSpout() {
	countdown := topo.Define("countdown", "", func(b *topo.Builder) {
		numbers := topo.AddSpout(b, "numbers", func(t *topo.Task) (topo.SpoutFunc[int], error) {
			sent := topo.TaskValue[int](t, "sent")
			return func(_ context.Context, out topo.Out[int]) error {
				if sent.Get() == 3 {
					return io.EOF
				}
				out.Emit(3 - sent.Get())
				*sent.Edit()++
				return nil
			}, nil
		})
		console.Print(b, "print", topo.Global(numbers))
	})
	if err := runner.Run(context.Background(), runner.Config{}, countdown); err != nil {
		fmt.Println(err)
	}
	// Output:
	// 3
	// 2
	// 1
}

// Behind a fields grouping, keyed state concerns the key of the tuple in hand.
func ExampleKeyedValue() {
	counts := topo.Define("counts", "", func(b *topo.Builder) {
		words := generator.Values(b, "words", "rain", "sun", "rain")
		counted := topo.AddBolt(b, "count", func(t *topo.Task) (topo.BoltFunc[string, string], error) {
			count := topo.KeyedValue[int](t, "count")
			return func(_ context.Context, word string, out topo.Out[string]) error {
				*count.Edit()++
				out.Emit(fmt.Sprintf("%s %d", word, count.Get()))
				return nil
			}, nil
		}, topo.Fields(words, func(word string) string { return word }))
		console.Print(b, "print", topo.Global(counted))
	})
	if err := runner.Run(context.Background(), runner.Config{}, counts); err != nil {
		fmt.Println(err)
	}
	// Unordered output:
	// rain 1
	// rain 2
	// sun 1
}

// A bad tuple is set aside, the others go on, and a finite job reports it at its end.
func ExampleBad() {
	shares := topo.Define("shares", "", func(b *topo.Builder) {
		divide := func(_ context.Context, people int, out topo.Out[int]) error {
			if people == 0 {
				return topo.Bad(errors.New("nobody to share with"))
			}
			out.Emit(60 / people)
			return nil
		}
		people := generator.Values(b, "people", 4, 0, 5)
		console.Print(b, "print", topo.Chain(topo.AddBolt(b, "divide", topo.Func(divide), topo.Global(people))))
	})
	err := runner.Run(context.Background(), runner.Config{}, shares)
	if letters, ok := errors.AsType[*runner.DeadLettersError](err); ok {
		defer os.Remove(letters.Where) // with the embedded broker, they are saved to a file
		fmt.Println(letters.Count, "set aside")
	}
	// Output:
	// 15
	// 12
	// 1 set aside
}

type adder struct {
	sum  *topo.Buffer[int]
	sums topo.Out[int]
}

func (a *adder) Execute(_ context.Context, n int, _ topo.Out[topo.None]) error {
	if sum := a.sum.Use(); sum != nil {
		*sum += n
	} else {
		a.sums.Emit(n)
	}
	return nil
}

type totaller struct{ total *topo.Value[int] }

func (t totaller) Execute(_ context.Context, sum int, _ topo.Out[int]) error {
	*t.total.Edit() += sum
	return nil
}

func (t totaller) end(_ context.Context, _ topo.None, out topo.Out[int]) error {
	out.Emit(t.total.Get())
	return nil
}

// A buffer adds numbers up before an edge, which then carries one tuple for each commit.
func ExampleNewBuffer() {
	total := topo.Define("total", "", func(b *topo.Builder) {
		adders := topo.AddBolt(b, "add", func(t *topo.Task) (*adder, error) {
			a := new(adder)
			a.sum = topo.NewBuffer(t, func() *int { return new(int) }, func(sum *int) error {
				a.sums.Emit(*sum)
				*sum = 0
				return nil
			})
			return a, nil
		}, topo.Shuffle(generator.Values(b, "numbers", 1, 2, 3, 4)))
		sums := topo.AddOutput(adders, "sums", func(a *adder) *topo.Out[int] { return &a.sums })
		last := topo.AddBolt(b, "total", func(t *topo.Task) (totaller, error) {
			return totaller{topo.TaskValue[int](t, "total")}, nil
		}, topo.Global(sums))
		topo.AddInput(last, topo.EndOfInput(), totaller.end)
		console.Print(b, "print", topo.Global(last))
	})
	if err := runner.Run(context.Background(), runner.Config{}, total); err != nil {
		fmt.Println(err)
	}
	// Output:
	// 10
}
