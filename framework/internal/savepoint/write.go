package savepoint

import (
	"compress/flate"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	twmb "github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/internal/engine"
)

// An entry's record has the size of its value, so that a value is moved as it is, and never decoded.
const (
	entryHead = `{"type":"record","name":"freshet_entry","fields":[{"name":"key","type":"bytes"},{"name":"size","type":"long"},{"name":"value","type":`
	entryTail = `}]}`
)

// Vacant returns an error if something is in the place where a savepoint is to be written.
func Vacant(dir string) error {
	_, err := os.Lstat(dir)
	if err == nil {
		return fmt.Errorf("%s exists, and a savepoint overwrites nothing: name a new folder", dir)
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Write makes a folder that holds every task of a manifest's plan, and fills in its version and files. After an error it leaves none.
func Write(dir string, from Source, m Manifest) (_ *Folder, err error) {
	dir = filepath.Clean(dir)
	if err := errors.Join(Vacant(dir), os.MkdirAll(filepath.Dir(dir), 0o777)); err != nil {
		return nil, err
	}
	// State may be anything that a topology has seen, so it is its owner's alone.
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}()
	m.Version, m.Taken, m.Files = Version, m.Taken.UTC(), []File{}
	f := &Folder{m, dir}
	for _, c := range m.Plan.Components {
		for task := range c.Tasks {
			if err := from(c, task, func(t Task) error { return f.writeTask(File{Component: c.Name, Task: task}, t) }); err != nil {
				return nil, err
			}
		}
	}
	return f, f.seal()
}

func (f *Folder) writeTask(owner File, t Task) (err error) {
	if t.Checkpoint == nil {
		return nil
	}
	var files []*container
	defer func() {
		for _, c := range files {
			err = errors.Join(err, c.close())
			f.Files = append(f.Files, c.File)
		}
	}()
	create := func(file File, what, schema string) (*container, error) {
		// The number keeps names apart where the file system takes "Count" for "count".
		file.Path = fmt.Sprintf("%04d-%s-%d-%s.avro", len(f.Files)+len(files), file.Component, file.Task, what)
		c, err := newContainer(f.dir, file, schema)
		if err == nil {
			files = append(files, c)
		}
		return c, err
	}
	codec, err := avro.For[engine.Checkpoint]()
	if err != nil {
		return err
	}
	record, err := codec.Append(nil, t.Checkpoint)
	if err != nil {
		return err
	}
	out, err := create(owner, "checkpoint", codec.Schema())
	if err == nil {
		err = out.add(record)
	}
	if err != nil {
		return err
	}
	var table, schema string
	bySchema := map[[2]string]*container{}
	return t.Entries(func(e *Entry) (err error) {
		if e.Table != table || e.Schema != schema {
			table, schema, owner.Table, owner.Kind = e.Table, e.Schema, e.Table, e.Kind
			if out = bySchema[[2]string{table, schema}]; out == nil {
				if out, err = create(owner, "state", entryHead+schema+entryTail); err != nil {
					return fmt.Errorf("state %q of %s: %w", table, owner.Component, err)
				}
				bySchema[[2]string{table, schema}] = out
			}
		}
		record = append(binary.AppendVarint(record[:0], int64(len(e.Key))), e.Key...)
		record = append(binary.AppendVarint(record, int64(len(e.Value))), e.Value...)
		return out.add(record)
	})
}

// seal writes the manifest, once all that it lists is durable.
func (f *Folder) seal() error {
	text, err := json.MarshalIndent(f.Manifest, "", "  ")
	if err != nil {
		return err
	}
	draft, err := os.Create(filepath.Join(f.dir, "."+ManifestName))
	if err != nil {
		return err
	}
	_, err = draft.Write(append(text, '\n'))
	if err = errors.Join(err, draft.Sync(), draft.Close(), syncDir(f.dir)); err != nil {
		return err
	}
	return errors.Join(os.Rename(draft.Name(), filepath.Join(f.dir, ManifestName)), syncDir(f.dir), syncDir(filepath.Dir(f.dir)))
}

// syncDir makes the names in a folder durable. Windows has no call for that.
func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	if runtime.GOOS != "windows" {
		err = dir.Sync()
	}
	return errors.Join(err, dir.Close())
}

// A container is an Avro file that is being written.
type container struct {
	File
	file    *os.File
	sum     hash.Hash
	records *ocf.Writer
}

func newContainer(dir string, file File, schema string) (*container, error) {
	parsed, err := twmb.Parse(schema)
	if err != nil {
		return nil, err
	}
	c := &container{File: file, sum: sha256.New()}
	if c.file, err = os.Create(filepath.Join(dir, file.Path)); err != nil {
		return nil, err
	}
	// Deflate is the compression that every Avro library must read.
	if c.records, err = ocf.NewWriter(c, parsed, ocf.WithSchema(schema), ocf.WithCodec(ocf.DeflateCodec(flate.BestSpeed)), ocf.WithBlockBytes(1<<20)); err != nil {
		return nil, errors.Join(err, c.file.Close())
	}
	return c, nil
}

func (c *container) Write(p []byte) (int, error) {
	c.sum.Write(p)
	c.Bytes += int64(len(p))
	return c.file.Write(p)
}

func (c *container) add(record []byte) error {
	c.Records++
	_, err := c.records.Write(record)
	return err
}

func (c *container) close() error {
	err := errors.Join(c.records.Close(), c.file.Sync(), c.file.Close())
	c.SHA256 = fmt.Sprintf("%x", c.sum.Sum(nil))
	return err
}
