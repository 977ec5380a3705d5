package file

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/freshet-stream/freshet/framework/topo"
)

// An outbox publishes one task's files. Its invariants:
//   - Rows go to a hidden file that only one instance of the task ever writes, so a stale runner can spoil nothing.
//   - A file is durable before a commit names it, and is renamed only after that commit. Any later owner repeats the
//     rename until the state says that it is done.
//   - A hidden file of an earlier epoch that the state does not name can never commit, and is removed.
//   - The task does not end while the state names a file, so a failure to publish stops the job.
type outbox struct {
	task      *topo.Task
	dir       string
	prefix    string // of all the names that this task gives
	extension string
	pending   *topo.Map[int64, parcel] // by number
	numbered  *topo.Value[int64]
	// recovering says that an earlier instance's files are waiting for a commit, which must then not be delayed.
	recovering bool

	committed, published atomic.Int64 // the highest numbers that are known to be so
}

// A parcel is a finished file, and the folder that it belongs in.
type parcel struct{ Temporary, Folder string }

func openOutbox(t *topo.Task, dir, extension string) (*outbox, error) {
	run := sha256.Sum256([]byte(t.Topology() + "/" + t.Deployment()))
	o := &outbox{task: t, dir: dir, extension: extension, prefix: fmt.Sprintf("%s-%x-%d-", t.StoredName(), run[:6], t.Index()),
		pending: topo.TaskMap[int64, parcel](t, "pending", topo.CarryDrained()), numbered: topo.TaskValue[int64](t, "numbered", topo.CarryNothing())}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	o.published.Store(o.numbered.Get() - int64(o.pending.Len()))
	// The state may be that of a commit that is still on its way, so even these files wait for the next.
	if o.recovering = o.pending.Len() > 0; o.recovering {
		o.publishAfterCommit(0)
	}
	return o, o.sweep()
}

func (o *outbox) create() (*os.File, error) {
	name := fmt.Sprintf(".%s%d-%s.tmp", o.prefix, o.task.Epoch(), rand.Text())
	return os.OpenFile(filepath.Join(o.dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

func discard(f *os.File) {
	_ = f.Close() // what it holds is not wanted
	remove(f.Name())
}

func remove(path string) { _ = os.Remove(path) } // the next owner's sweep tries again

func (o *outbox) sweep() error {
	entries, err := os.ReadDir(o.dir)
	named := map[string]bool{}
	for _, p := range o.pending.All() {
		named[p.Temporary] = true
	}
	for _, e := range entries {
		rest, ours := strings.CutPrefix(e.Name(), "."+o.prefix)
		text, _, _ := strings.Cut(rest, "-")
		if epoch, err := strconv.ParseInt(text, 10, 64); ours && err == nil && epoch < o.task.Epoch() && !named[e.Name()] {
			remove(filepath.Join(o.dir, e.Name()))
		}
	}
	return err
}

// post names finished files in the next commit.
func (o *outbox) post(parcels []parcel) error {
	if len(parcels) == 0 {
		return nil
	}
	if err := syncDir(o.dir); err != nil {
		return err
	}
	last := o.numbered.Edit()
	first := *last + 1
	for _, p := range parcels {
		*last++
		o.pending.Set(*last, p)
	}
	o.publishAfterCommit(first)
	return nil
}

// publishAfterCommit covers the pending files from a number on. A runner that is stopping makes no call after its last
// commit, so the callback does the work itself. It cannot fail the task, and leaves that to confirm.
func (o *outbox) publishAfterCommit(first int64) {
	var numbers []int64
	var parcels []parcel
	for n, p := range o.pending.From(first) {
		numbers, parcels = append(numbers, n), append(parcels, p)
	}
	log := o.task.Log()
	o.task.HoldWatermark(o.task.Now())
	o.task.AfterCommit(func() {
		for i, n := range numbers {
			if err := o.publish(n, parcels[i]); err == nil {
				o.published.CompareAndSwap(n-1, n)
			} else if !errors.Is(err, errVanished) {
				log.Error("a committed file could not be published", "error", err)
			}
		}
		o.committed.Store(numbers[len(numbers)-1])
		o.task.Wake()
	})
}

// confirm strikes off the files that have been published, after another try at any that were not.
func (o *outbox) confirm() error {
	for n, p := range o.pending.All() {
		if n > o.committed.Load() {
			break
		}
		if n > o.published.Load() {
			if err := o.publish(n, p); errors.Is(err, errVanished) {
				o.task.DeadLetter(o.final(n, p), nil, err)
			} else if err != nil {
				return topo.Fatal(fmt.Errorf("its rows are safe in %s, and the next start tries again to publish them: %w", filepath.Join(o.dir, p.Temporary), err))
			}
			o.published.Store(n)
		}
		o.pending.Delete(n)
		o.recovering = false
	}
	if o.pending.Len() == 0 {
		o.task.ReleaseWatermark()
	}
	return nil
}

func (o *outbox) final(n int64, p parcel) string {
	return filepath.Join(o.dir, p.Folder, fmt.Sprintf("%s%08d%s", o.prefix, n, o.extension))
}

var errVanished = errors.New("this committed file is not there: unless a reader has taken it away, it was lost, or the runners do not share the folder")

// publish may be repeated, and may run in two runners at once.
func (o *outbox) publish(n int64, p parcel) error {
	from, to := filepath.Join(o.dir, p.Temporary), o.final(n, p)
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return err
	}
	_, err := os.Lstat(to)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.Rename(from, to); errors.Is(err, fs.ErrNotExist) {
			if _, err = os.Lstat(to); errors.Is(err, fs.ErrNotExist) {
				return errVanished
			}
		}
	} else if err == nil {
		if _, err = os.Lstat(from); err == nil {
			return fmt.Errorf("%s is in the way, and was not written by this topology", to)
		} else if errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	for folder := filepath.Clean(p.Folder); err == nil; folder = filepath.Dir(folder) {
		if err = syncDir(filepath.Join(o.dir, folder)); folder == "." {
			break
		}
	}
	return err
}

// syncDir makes the names in a folder durable. Windows has no call for that.
func syncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
