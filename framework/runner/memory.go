package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/dustin/go-humanize"

	"github.com/freshet-stream/freshet/framework/internal/disk"
)

// A local copy is kept this long after its task has left, in case it comes back.
const keepUnused = 10 * time.Minute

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
	limit, err := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)()
	if err != nil && s.config.StateMemory == 0 {
		return errors.Join(errors.New("the memory limit is not known: set state-memory"), err)
	}
	half := min(int64(cmp.Or(limit, 2*roomyHeap)), debug.SetMemoryLimit(-1)) / 2
	budget, shelf := disk.NewBudget(dir, int(cmp.Or(s.config.StateMemory, half)), s.options.Log)
	ctx, cancel := context.WithCancel(context.Background())
	go shelf.Tidy(ctx, keepUnused)
	go paceCollector(ctx, uint64(min(half, roomyHeap)))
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
