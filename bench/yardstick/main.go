//go:build linux

// Yardstick runs one stream job on one engine against a real broker, checks the
// result, and prints its figures as a line of JSON. ../README.md has the contract.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

type options struct {
	broker, job, mode string
	scale, skew       float64
	keys, rate        int
	seed              uint64
	timeout           time.Duration
	command           []string
}

type report map[string]any

func main() {
	var o options
	flag.StringVar(&o.broker, "broker", "127.0.0.1:19492", "the broker that bench/kafka started")
	flag.StringVar(&o.job, "job", "wordcount", "convert, wordcount, milestones or join")
	flag.StringVar(&o.mode, "mode", "throughput", "throughput, crash (SIGKILL half way) or latency (always the join job)")
	flag.Float64Var(&o.scale, "scale", 1, "multiplies the number of events, or the length of a latency run")
	flag.IntVar(&o.keys, "keys", 0, "distinct words or bidders (0: the job's default)")
	flag.Float64Var(&o.skew, "skew", 0, "Zipf exponent over the keys, above 1 (0: the job's default)")
	flag.IntVar(&o.rate, "rate", 10_000, "bids a second in a latency run")
	flag.Uint64Var(&o.seed, "seed", 1, "seeds the input")
	flag.DurationVar(&o.timeout, "timeout", 5*time.Minute, "limit for the whole run")
	flag.Parse()
	o.command = flag.Args()

	r, err := run(o)
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(r)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "yardstick:", err)
		os.Exit(1)
	}
}

func run(o options) (report, error) {
	measure, ok := map[string]func(context.Context, *trial) (report, error){
		"throughput": throughput, "crash": throughput, "latency": latency,
	}[o.mode]
	if o.mode == "latency" {
		o.job = "join"
	}
	if _, known := jobs[o.job]; !ok || !known || len(o.command) == 0 {
		return nil, errors.New("usage: yardstick [flags] -- COMMAND...; -h lists the flags")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()

	t, err := newTrial(ctx, o, "y"+strconv.FormatInt(time.Now().UnixMilli(), 36))
	if err != nil {
		return nil, err
	}
	defer t.close()
	r, err := measure(ctx, t)
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, t.engine.logTail())
	}
	r["job"], r["mode"] = o.job, o.mode
	return r, nil
}
