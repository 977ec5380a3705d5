//go:build linux

package main

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// throughput times a warm engine on a backlog. The backlog waits in an open
// transaction during the warm-up, so that it appears whole when the clock starts.
func throughput(ctx context.Context, t *trial) (report, error) {
	g, producer, err := t.newInput(ctx, kgo.TransactionalID(t.prefix+"-input"), kgo.TransactionTimeout(15*time.Minute))
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	j := jobs[t.job]
	events := int(float64(j.events) * t.scale)
	load := func(n int) error {
		if err := producer.BeginTransaction(); err != nil {
			return err
		}
		g.phase(j, n)
		return t.flush(ctx, producer)
	}
	if err := errors.Join(load(events/2), producer.EndTransaction(ctx, kgo.TryCommit)); err != nil {
		return nil, err
	}
	warm := t.want.n
	if err := errors.Join(load(events), t.engine.start()); err != nil {
		return nil, err
	}
	launched := time.Now()
	if _, err := t.await(ctx, warm); err != nil {
		return nil, err
	}
	r := report{"events": events, "start_and_warmup_s": round(time.Since(launched).Seconds())}

	before, began := t.engine.usage(), time.Now()
	if err := producer.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return nil, err
	}
	if t.mode == "crash" {
		if _, err := t.await(ctx, (warm+t.want.n)/2); err != nil {
			return nil, err
		}
		if t.got.n == t.want.n {
			return nil, errors.New("the job ended before the kill: raise -scale")
		}
		t.engine.kill()
		if err := t.engine.start(); err != nil {
			return nil, err
		}
	}
	longest, err := t.await(ctx, t.want.n)
	if err != nil {
		return nil, err
	}
	elapsed, after := time.Since(began).Seconds(), t.engine.usage()
	r["seconds"] = round(elapsed)
	if t.mode == "crash" {
		r["outage_s"] = round(longest.Seconds())
	} else {
		r["events_per_s"] = int(float64(events) / elapsed)
		after.addTo(r, before)
	}
	return r, t.verify(ctx)
}

// latency feeds the join at a steady rate. A bid's price is the microsecond at
// which it was due, so a feeder that falls behind counts against the result.
func latency(ctx context.Context, t *trial) (report, error) {
	const auctions = 10_000
	warmup, length := 10*time.Second, time.Duration(20*t.scale*float64(time.Second))
	g, producer, err := t.newInput(ctx, kgo.ProducerLinger(0))
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	for range auctions {
		g.auction(time.Now().UnixMilli())
	}
	g.sale(g.bid(0, time.Now().UnixMilli()), 0)
	if err := errors.Join(t.flush(ctx, producer), t.engine.start()); err != nil {
		return nil, err
	}
	if _, err := t.await(ctx, 1); err != nil {
		return nil, err
	}

	began, total := time.Now(), int((warmup+length).Seconds()*float64(t.rate))
	fed := make(chan usage, 1)
	go func() {
		var before usage
		for i := 0; i < total && ctx.Err() == nil; i++ {
			due := began.Add(time.Duration(i) * time.Second / time.Duration(t.rate))
			if wait := time.Until(due); wait > 0 {
				time.Sleep(wait + time.Millisecond) // one produce request a millisecond at most
			}
			if i == int(warmup.Seconds())*t.rate {
				before = t.engine.usage()
			}
			b := g.bid(g.rng.Int64N(auctions), due.UnixMilli())
			b.price = due.UnixMicro()
			g.sale(b, i%partitions)
		}
		fed <- before
	}()
	var delays []float64
	for t.got.n <= total {
		err := t.poll(ctx, time.Second, func(sale []byte) error {
			t.got.add(sale)
			var price int64
			for range 3 {
				v, n := binary.Varint(sale)
				price, sale = v, sale[max(n, 0):]
			}
			if due := time.UnixMicro(price); due.Sub(began) > warmup {
				delays = append(delays, float64(time.Since(due).Microseconds())/1000)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	if len(delays) == 0 {
		return nil, errors.New("no result carries a measured bid's price")
	}
	slices.Sort(delays)
	r := report{"rate": t.rate, "p50_ms": round(delays[len(delays)/2]), "p99_ms": round(delays[len(delays)*99/100])}
	t.engine.usage().addTo(r, <-fed)
	return r, t.verify(ctx)
}

func round(x float64) float64 { return math.Round(x*100) / 100 }
