package savepoint

import (
	"compress/flate"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	twmb "github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// Lend is a Source.
func (f *Folder) Lend(c *plan.Component, task int, use func(Task) error) error {
	files := slices.DeleteFunc(slices.Clone(f.Files), func(file File) bool { return file.Component != c.Name || file.Task != task })
	t := Task{Entries: func(see func(*Entry) error) error {
		for _, file := range files[min(1, len(files)):] {
			if err := f.readEntries(file, see); err != nil {
				return err
			}
		}
		return nil
	}}
	if len(files) > 0 {
		var err error
		if t.Checkpoint, err = f.readCheckpoint(files[0]); err != nil {
			return err
		}
	}
	return use(t)
}

var errDamaged = errors.New("it does not hold what the manifest says")

func (f *Folder) readCheckpoint(file File) (*engine.Checkpoint, error) {
	if file.Table != "" || file.Records != 1 {
		return nil, f.blame(file, errDamaged)
	}
	k := new(engine.Checkpoint)
	return k, f.read(file, func(schema string, block []byte) ([]byte, error) {
		codec, err := avro.For[engine.Checkpoint]()
		if err == nil {
			codec, err = codec.Reading(schema)
		}
		if err == nil {
			block, err = codec.Decode(block, k)
		}
		return block, f.blame(file, err)
	})
}

func (f *Folder) readEntries(file File, see func(*Entry) error) error {
	e := &Entry{Table: file.Table, Kind: file.Kind}
	return f.read(file, func(schema string, block []byte) ([]byte, error) {
		if e.Schema == "" {
			rest, ours := strings.CutPrefix(schema, entryHead)
			if e.Schema = strings.TrimSuffix(rest, entryTail); !ours || e.Table == "" || e.Kind == "" {
				return nil, f.blame(file, errDamaged)
			}
		}
		for _, field := range [...]*[]byte{&e.Key, &e.Value} {
			size, n := binary.Varint(block)
			if n <= 0 || size < 0 || size > int64(len(block)-n) {
				return nil, f.blame(file, errDamaged)
			}
			*field, block = block[n:n+int(size)], block[n+int(size):]
		}
		return block, see(e)
	})
}

func (f *Folder) blame(file File, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", filepath.Join(f.dir, file.Path), err)
}

// A tap keeps the block that a container's reader has last unpacked, since the reader itself gives only decoded values.
type tap struct {
	ocf.Codec
	block []byte
}

func (t *tap) Decompress(packed []byte) (block []byte, err error) {
	t.block, err = t.Codec.(ocf.BoundedDecompressor).DecompressBounded(packed, maxBlock)
	return t.block, err
}

// maxBlock is room for the largest value that is likely to fit a runner.
const maxBlock = math.MaxInt32

// read calls take for each record of a file, with the bytes that start at it. take returns what follows the record.
func (f *Folder) read(file File, take func(schema string, block []byte) ([]byte, error)) error {
	in, err := os.Open(filepath.Join(f.dir, file.Path))
	if err != nil {
		return err
	}
	defer in.Close()
	blocks := &tap{Codec: ocf.DeflateCodec(flate.BestSpeed)}
	reader, err := ocf.NewReader(in, ocf.WithCodec(blocks), ocf.WithMaxBlockBytes(min(file.Bytes, maxBlock)),
		ocf.WithMaxDecompressedBlockBytes(maxBlock), ocf.WithDecodeOpts(twmb.SkipUnknown()))
	if err != nil {
		return f.blame(file, err)
	}
	defer reader.Close()
	schema := string(reader.Metadata()["avro.schema"])
	for records := int64(0); ; records++ {
		switch err := reader.Decode(new(struct{})); {
		case err == io.EOF && records == file.Records:
			return nil
		case err == io.EOF:
			return f.blame(file, errDamaged)
		case err != nil:
			return f.blame(file, err)
		}
		if blocks.block, err = take(schema, blocks.block); err != nil {
			return err
		}
	}
}
