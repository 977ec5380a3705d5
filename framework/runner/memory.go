package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/dustin/go-humanize"

	"github.com/freshet-stream/freshet/framework/internal/disk"
)

// A local copy is kept this long after its task has left, in case it comes back.
const keepUnused = 10 * time.Minute

// roomyHeap is the size to which the heap may grow with Go's usual headroom.
const roomyHeap = 230 << 20

// collectSooner shrinks the heap's headroom as the heap gets large, unless the user has chosen one. That trades some
// speed under full load for memory.
func collectSooner(ctx context.Context) {
	heap, percent := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/gogc:percent"}}, 100
	for ticks := time.Tick(100 * time.Millisecond); ctx.Err() == nil && os.Getenv("GOGC") == ""; <-ticks {
		if metrics.Read(heap); heap[1].Value.Uint64() != uint64(percent) {
			return
		}
		if fits := min(max(int(100*roomyHeap/(heap[0].Value.Uint64()+1))-100, 35), 100); fits != percent {
			percent = fits
			debug.SetGCPercent(percent)
		}
	}
	if percent != 100 {
		debug.SetGCPercent(100) // so that the next run in this process does not take it for the user's
	}
}

// openDisk sets the budget for state, which spills into the given folder or else a temporary one.
func (s *session) openDisk(folder string) error {
	if s.config.StateMemory < 0 || s.config.Standbys < 0 {
		return errors.New("the memory for state and the number of standbys must not be negative")
	}
	dir := filepath.Join(folder, "state")
	if folder == "" {
		dir = filepath.Join(os.TempDir(), "freshet-state-"+rand.Text())
		s.closers = append(s.closers, func() { _ = os.RemoveAll(dir) }) // nothing more can be done about it
	}
	bytes := s.config.StateMemory
	if bytes == 0 {
		limit, err := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)()
		if err != nil {
			return errors.Join(errors.New("the memory limit is not known: set state-memory"), err)
		}
		bytes = min(int64(limit), debug.SetMemoryLimit(-1)) / 2
	}
	budget, shelf := disk.NewBudget(dir, int(bytes), s.options.Log)
	ctx, cancel := context.WithCancel(context.Background())
	go shelf.Tidy(ctx, keepUnused)
	go collectSooner(ctx)
	s.options.Budget, s.options.Standbys, s.closers = budget, s.config.Standbys, append(s.closers, cancel)
	return nil
}

// byteSize is a flag such as 512MB or 2GiB.
type byteSize int64

func (*byteSize) Type() string { return "size" }

func (b *byteSize) String() string {
	if *b == 0 {
		return ""
	}
	return humanize.Bytes(uint64(*b))
}

func (b *byteSize) Set(text string) error {
	bytes, err := humanize.ParseBytes(text)
	*b = byteSize(bytes)
	return err
}
