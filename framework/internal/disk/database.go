package disk

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/freshet-stream/freshet/framework/internal/store"
)

// A database is a store.Disk. Each write is one sorted file that Pebble takes in whole, so it needs no log of its own.
type database struct {
	shelf     *Shelf
	name, dir string
	db        *pebble.DB
	options   *pebble.Options
	broken    atomic.Pointer[error] // by a fault that no caller was told of

	// Iterators are kept because they are dear to make, and replaced because they hold on to old files.
	getter, walker *pebble.Iterator
	reads          int
	ahead          ahead
}

const (
	// reserve is the space that is left free, for compactions and because a manifest that cannot be written costs the whole copy.
	reserve      = 256 << 20
	readsPerView = 1 << 14
)

func (d *database) open(cache *pebble.Cache) (err error) {
	defer d.guard(&err)
	if err := d.shelf.FS.MkdirAll(d.dir, 0o700); err != nil {
		return err
	}
	d.options = &pebble.Options{FS: shield{d.shelf.FS, &d.broken}, Cache: cache, Logger: logger{}, FormatMajorVersion: pebble.FormatTableFormatV6,
		DisableWAL: true, MemTableSize: 256 << 10, MaxOpenFiles: 256, L0CompactionThreshold: 8, L0StopWritesThreshold: 1000,
		LBaseMaxBytes: 128 << 20, MaxManifestFileSize: 16 << 10, // by default it grows with each write, to 128 MB
		EventListener: &pebble.EventListener{
			DataCorruption: func(info pebble.DataCorruptionInfo) { d.broken.Store(&info.Details) },
			BackgroundError: func(err error) {
				d.shelf.log.Warn("a local copy of state cannot be compacted", "folder", d.dir, "error", err)
				time.Sleep(100 * time.Millisecond) // Pebble tries again at once
			},
		}}
	d.options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	d.options.TargetFileSizes[0] = 8 << 20
	d.options.EnsureDefaults()
	d.db, err = pebble.Open(d.dir, d.options)
	return err
}

type logger struct{}

func (logger) Infof(string, ...any)  {}
func (logger) Errorf(string, ...any) {} // errors also reach the caller or the event listener

// Fatalf must not return. Behind the shield, only a bug in Pebble leads here.
func (logger) Fatalf(format string, args ...any) { panic(fmt.Errorf(format, args...)) }

// guard makes an error of Pebble's panic over a damaged file, and tells a full disk from a broken one.
func (d *database) guard(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("%v", r)
	}
	if errors.Is(*err, syscall.ENOSPC) {
		*err = fmt.Errorf("%w: %w", store.ErrFull, *err)
	}
}

func (d *database) view(it **pebble.Iterator) (err error) {
	if *it == nil {
		*it, err = d.db.NewIter(&pebble.IterOptions{UseL6Filters: true})
	}
	return err
}

func (d *database) countRead() {
	if d.reads++; d.reads%readsPerView == 0 {
		d.dropViews()
	}
}

func (d *database) dropViews() {
	for _, it := range append(d.ahead.getters[:], d.getter, d.walker) {
		if it != nil {
			_ = it.Close() // it repeats an error that its reader has had
		}
	}
	d.getter, d.walker, d.ahead = nil, nil, ahead{}
}

func (d *database) Get(key []byte) ([]byte, error) {
	d.countRead()
	if value, ok := d.ahead.take(key); ok {
		return value, nil
	}
	return d.seek(&d.getter, key)
}

func (d *database) seek(with **pebble.Iterator, key []byte) ([]byte, error) {
	if err := d.view(with); err != nil {
		return nil, err
	}
	it := *with
	if !it.SeekPrefixGE(key) {
		return nil, it.Error()
	}
	return it.ValueAndErr()
}

func (d *database) Walk(lower, upper []byte, reverse bool, see func(key, value []byte) bool) error {
	d.countRead()
	if err := d.view(&d.walker); err != nil {
		return err
	}
	it := d.walker
	it.SetBounds(lower, upper)
	first, next := it.First, it.Next
	if reverse {
		first, next = it.Last, it.Prev
	}
	for ok := first(); ok; ok = next() {
		if value, err := it.ValueAndErr(); err != nil || !see(it.Key(), value) {
			return err
		}
	}
	return it.Error()
}

func (d *database) Write(remove [][2][]byte, entries iter.Seq2[[]byte, []byte]) (err error) {
	defer d.guard(&err)
	if err := d.fault(); err != nil {
		return err
	}
	if usage, err := d.shelf.FS.GetDiskUsage(d.dir); err == nil && usage.AvailBytes < reserve {
		return fmt.Errorf("%w: %s has %d MB free, and needs %d", store.ErrFull, d.shelf.dir, usage.AvailBytes>>20, reserve>>20)
	}
	d.dropViews()
	path := filepath.Join(d.dir, "incoming")
	file, err := d.shelf.FS.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	w := sstable.NewWriter(objstorageprovider.NewFileWritable(file), d.options.MakeWriterOptions(0, d.db.TableFormat()))
	for _, keys := range remove {
		err = errors.Join(err, w.DeleteRange(keys[0], keys[1]))
	}
	for key, value := range entries {
		if err != nil {
			break
		} else if value == nil {
			err = w.Delete(key)
		} else {
			err = w.Set(key, value)
		}
	}
	if err = errors.Join(err, w.Close()); err != nil {
		return err
	}
	return errors.Join(d.db.Ingest(context.Background(), []string{path}), d.fault())
}

// fault hides its cause from errors.Is, since the database stays broken when a full disk has room again.
func (d *database) fault() error {
	if broken := d.broken.Load(); broken != nil {
		return errors.New((*broken).Error())
	}
	return nil
}

func (d *database) Close() {
	d.dropViews()
	if err := d.db.Close(); err != nil {
		d.shelf.log.Warn("a local copy of state did not close cleanly", "folder", d.dir, "error", err)
	}
	d.shelf.closed(d.name)
}
