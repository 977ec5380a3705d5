// State measures large state, restores and hand-overs on a Kafka cluster, and checks every result. It needs Linux.
//
//	go run ./bench/state -brokers 127.0.0.1:19092 large|restore|scale-out
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/freshet-stream/freshet/framework/runner"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == "run" {
		runner.Main(large, small)
	}
	brokers := flag.String("brokers", "127.0.0.1:19092", "a Kafka broker")
	keys := flag.Int64("keys", 0, "the number of keys (default 50 million for large, and otherwise 10 million)")
	memory := flag.String("state-memory", "512MB", "the budget in the large scenario")
	standbys := flag.String("standbys", "0", "the number of standbys in the scale-out scenario")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if *keys == 0 {
		if *keys = 10e6; flag.Arg(0) == "large" {
			*keys = 50e6
		}
	}
	switch flag.Arg(0) {
	case "large":
		measureLarge(newRig(ctx, *brokers, large.Name, *keys, "--state-memory", *memory), *keys)
	case "restore":
		measureRestore(newRig(ctx, *brokers, small.Name, *keys), *keys)
	case "scale-out":
		measureScaleOut(newRig(ctx, *brokers, small.Name, *keys, "--standbys", *standbys), *keys)
	default:
		flag.Usage()
	}
}

func measureLarge(r *rig, keys int64) {
	defer r.close()
	first := r.start("a")
	fmt.Printf("new keys: %.0f a second\n", r.rate("each", keys))
	fmt.Printf("uniform keys: %.0f a second\n", r.steadyRate("uniform"))
	skewed := r.steadyRate("skewed")
	fmt.Printf("skewed keys: %.0f a second\n", skewed)

	before := r.total().Visits
	r.send(r.prepare("skewed", int64(6*skewed), 1000)...)
	r.until(func() bool { return r.total().Visits > before+int64(2*skewed) })
	peak := kill(first)
	r.send(r.prepare("uniform", 1000, 1000)...)
	time.Sleep(time.Second) // for what had committed to arrive
	second := r.start("a")
	fmt.Printf("started again after SIGKILL, every task gives results in %s\n", r.silence(time.Now(), time.Now()))
	r.settle()
	fmt.Printf("exact; peak resident memory %d MB\n", max(peak, kill(second)))
}

func measureRestore(r *rig, keys int64) {
	defer r.close()
	runner := r.start("a")
	r.rate("each", keys)
	live := r.changelogSize()
	for range 10 {
		size := r.changelogSize()
		kill(runner)
		r.send(r.prepare("uniform", 1000, 1000)...)
		runner = r.start("a")
		took := r.silence(time.Now(), time.Now())
		fmt.Printf("a changelog of %.2f times the state: results in %s, which is %.0f keys a second\n", float64(size)/float64(live), took, float64(keys)/took.Seconds())
		r.rate("uniform", keys*3/10)
	}
	fmt.Println("exact")
}

func measureScaleOut(r *rig, keys int64) {
	defer r.close()
	first := r.start("a")
	r.rate("each", keys)
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() { // 20,000 visits a second
		defer close(stopped)
		for ticks := time.Tick(10 * time.Millisecond); ; {
			select {
			case <-stop:
				return
			case <-ticks:
				r.send(r.prepare("uniform", 200, 200)...)
			}
		}
	}()
	time.Sleep(2 * time.Second)
	began := time.Now()
	r.start("b")
	r.until(func() bool { time.Sleep(100 * time.Millisecond); return r.members() == 2 })
	took := time.Since(began).Round(100 * time.Millisecond)
	fmt.Printf("a second runner has half the tasks after %s; the longest pause of any task is %s\n", took, r.silence(began, time.Now().Add(5*time.Second)))
	kill(first)
	fmt.Printf("the loss of a runner pauses its tasks for %s\n", r.silence(time.Now(), time.Now().Add(time.Second)))
	close(stop)
	<-stopped
	r.settle()
	fmt.Println("exact")
}

// check panics, so that the rig is cleared away.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
