package runner

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// roomyHeap is the size to which the heap may grow before its headroom shrinks.
const roomyHeap = 230 << 20

// paceCollector sets the heap's headroom until ctx ends, unless the user has chosen one.
func paceCollector(ctx context.Context, room uint64) {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/gogc:percent"}, {Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(heap)
	percent, allocated, rate := 100, heap[2].Value.Uint64(), uint64(0)
	for ticks := time.Tick(time.Second / 10); ctx.Err() == nil && os.Getenv("GOGC") == ""; <-ticks {
		if metrics.Read(heap); heap[1].Value.Uint64() != uint64(percent) {
			return
		}
		rate, allocated = max(rate-rate/8, 10*(heap[2].Value.Uint64()-allocated)), heap[2].Value.Uint64()
		if next := headroom(heap[0].Value.Uint64(), rate, room); next != percent {
			percent = next
			debug.SetGCPercent(percent)
		}
	}
	if percent != 100 {
		debug.SetGCPercent(100) // so that the next run in this process does not take it for the user's
	}
}

// headroom is GOGC for a live heap and the bytes allocated in a second. A small heap that reads a backlog would be
// collected ten times a second, so it gets more than Go's 100. A large one gets less, which trades some speed for memory.
func headroom(live, rate, room uint64) int {
	live = max(live, 1)
	wanted := max(100, min(rate/2/live*100, 400))
	return int(min(wanted, max(100*room/live, 135)-100))
}
