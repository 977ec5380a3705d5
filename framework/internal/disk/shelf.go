// Package disk keeps the state that does not fit in memory in Pebble, with a database for each task.
package disk

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/freshet-stream/freshet/framework/internal/store"
)

// A Shelf is a folder of databases that share a cache. It implements store.Shelf.
type Shelf struct {
	// FS is the file system, which tests replace.
	FS vfs.FS

	dir       string
	cacheSize int64
	log       *slog.Logger

	mu     sync.Mutex
	cache  *pebble.Cache // while any is open
	open   map[string]bool
	unused map[string]time.Time // since when
}

// NewBudget divides a runner's memory for state between tables and Pebble's cache. The folder is made when it is needed.
// Tables count twice, since Go's heap grows to twice what is live.
func NewBudget(dir string, bytes int, log *slog.Logger) (*store.Budget, *Shelf) {
	s := &Shelf{FS: vfs.Default, dir: dir, cacheSize: int64(max(bytes/4, 1<<20)), log: log, open: map[string]bool{}, unused: map[string]time.Time{}}
	return &store.Budget{Limit: bytes / 8 * 3, Shelf: s, JournalAbove: 16 << 20}, s
}

// Has implements store.Shelf.
func (s *Shelf) Has(name string) bool {
	_, err := s.FS.Stat(filepath.Join(s.dir, name))
	return err == nil
}

// InUse implements store.Shelf.
func (s *Shelf) InUse(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open[name]
}

// Open implements store.Shelf.
func (s *Shelf) Open(name string) (store.Disk, error) {
	s.mu.Lock()
	if s.open[name] {
		s.mu.Unlock()
		return nil, errors.New("the task's last run has not closed it")
	}
	if len(s.open) == 0 {
		s.cache = pebble.NewCache(s.cacheSize)
	}
	s.open[name] = true
	delete(s.unused, name)
	d := &database{shelf: s, name: name, dir: filepath.Join(s.dir, name)}
	cache := s.cache
	s.mu.Unlock()
	if err := d.open(cache); err != nil {
		s.closed(name)
		s.log.Warn("a local copy of state cannot be opened", "folder", d.dir, "error", err)
		return nil, err
	}
	return d, nil
}

func (s *Shelf) closed(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.open, name); len(s.open) == 0 {
		s.cache.Unref()
	}
}

// Remove implements store.Shelf.
func (s *Shelf) Remove(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(name)
}

func (s *Shelf) remove(name string) {
	if s.open[name] {
		return
	}
	delete(s.unused, name)
	if err := s.FS.RemoveAll(filepath.Join(s.dir, name)); err != nil {
		s.log.Warn("a local copy of state cannot be removed", "error", err)
	}
}

// Tidy removes the databases that have not been open for the given time, until ctx ends.
func (s *Shelf) Tidy(ctx context.Context, unusedFor time.Duration) {
	for ticks := time.Tick(unusedFor / 10); ; s.tidy(unusedFor) {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

func (s *Shelf) tidy(unusedFor time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	names, _ := s.FS.List(s.dir) // there is no folder until something spills
	for _, name := range names {
		if since, ok := s.unused[name]; ok && time.Since(since) >= unusedFor {
			s.remove(name)
		} else if !ok && !s.open[name] {
			s.unused[name] = time.Now()
		}
	}
}
