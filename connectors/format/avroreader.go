package format

import (
	"bytes"
	"cmp"
	"compress/flate"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	twmb "github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/freshet-stream/freshet/framework/avro"
)

const (
	avroMagic     = "Obj\x01"
	syncSize      = 16
	maxBlockBytes = 64 << 20
)

// avroReader walks the blocks of a container file itself, because goavro's reader has no position to resume from and
// no bound on what a block unpacks to.
type avroReader[T any] struct {
	source
	o      ReadOptions
	at     Position // Offset is that of the open block, and Skip counts its rows that are done
	format avroFormat[T]

	codec  *avro.Codec[T] // nil until the header is read
	schema *twmb.Schema
	unpack func([]byte) ([]byte, error)
	sync   []byte
	block  []byte // what is left of the open one
	left   int64  // rows in it
	last   int64
}

func (r *avroReader[T]) Line() int64 { return r.last }

func (r *avroReader[T]) Position() Position { return r.at }

func (r *avroReader[T]) Read(v *T) error {
	for r.codec == nil || r.left == 0 {
		step, start := r.nextBlock, r.offset()
		if r.codec == nil {
			step = r.open
		}
		err := step()
		if errors.Is(err, io.EOF) && r.codec == nil && r.at.Offset > 0 {
			return errShrunk(r.at.Offset)
		}
		if errors.Is(err, errCutShort) && r.follow {
			return io.EOF
		}
		if err != nil && !errors.Is(err, io.EOF) {
			err = fmt.Errorf("the Avro file at byte %d: %w", start, err)
		}
		if err != nil {
			return err
		}
	}
	r.last = r.at.Line + 1
	rest, err := r.codec.Decode(r.block, v)
	rows := int64(1)
	if err != nil {
		var skipErr error
		if rest, skipErr = r.schema.Decode(r.block, new(any)); skipErr != nil {
			// With no way to find the next row, the rest of the block is set aside as one.
			rest, rows, err = nil, r.left, fmt.Errorf("the last %d rows of a block are damaged: %s", r.left, skipErr.Error())
		}
	}
	if rows == r.left && len(rest) > 0 {
		rest, err = nil, fmt.Errorf("%d bytes follow the last row of a block", len(rest))
	}
	raw := r.block[:len(r.block)-len(rest)]
	r.block, r.left = rest, r.left-rows
	r.at.Line, r.at.Skip = r.at.Line+rows, r.at.Skip+rows
	if r.left == 0 {
		r.at.Offset, r.at.Skip = r.offset(), 0
	}
	if err != nil {
		return badRow(r.last, raw, err)
	}
	return nil
}

var errCutShort = errors.New("it is cut short")

// cursor reads ahead in a source without consuming, so that an unfinished block stays unread. Its first error sticks.
type cursor struct {
	*source
	at  int
	err error
}

func (c *cursor) bytes(n int64) []byte {
	if c.err == nil && (n < 0 || n > maxBlockBytes+syncSize+2*binary.MaxVarintLen64-int64(c.at)) {
		c.err = fmt.Errorf("a block or header is damaged, or over the limit of %d MiB", maxBlockBytes>>20)
	}
	if c.err == nil {
		if c.err = c.need(c.at + int(n)); errors.Is(c.err, io.EOF) && len(c.rest()) > 0 {
			c.err = errCutShort
		}
	}
	if c.err != nil {
		return nil
	}
	c.at += int(n)
	return c.rest()[c.at-int(n) : c.at]
}

func (c *cursor) ReadByte() (byte, error) {
	if b := c.bytes(1); b != nil {
		return b[0], nil
	}
	return 0, c.err
}

func (c *cursor) long() int64 {
	n, err := binary.ReadVarint(c)
	if err != nil {
		c.err = cmp.Or(c.err, err)
		return 0
	}
	return n
}

func (r *avroReader[T]) open() error {
	c := cursor{source: &r.source}
	if magic := c.bytes(int64(len(avroMagic))); c.err == nil && string(magic) != avroMagic {
		return errors.New("it does not begin as an Avro container file does")
	}
	meta := map[string]string{"avro.codec": "null", "avro.schema": ""}
	for n := c.long(); n != 0; n = c.long() {
		if n < 0 { // a size in bytes follows
			n, _ = -n, c.long()
		}
		for ; n > 0 && c.err == nil; n-- {
			key := string(c.bytes(c.long()))
			value := c.bytes(c.long())
			if _, wanted := meta[key]; wanted {
				meta[key] = string(value)
			}
		}
	}
	if r.sync = bytes.Clone(c.bytes(syncSize)); c.err != nil {
		return c.err
	}
	var err error
	if r.unpack, err = unpacker(meta["avro.codec"]); err != nil {
		return err
	}
	if r.schema, err = twmb.Parse(meta["avro.schema"]); err != nil {
		return errors.New("its schema: " + err.Error())
	}
	codec, err := r.format.codec(meta["avro.schema"])
	if err != nil {
		return err
	}
	r.pos += c.at
	if r.at.Offset = cmp.Or(r.at.Offset, r.offset()); r.at.Skip > r.at.Line {
		return errors.New("the stored position is not from an Avro reader")
	}
	r.codec = codec
	return r.skipTo(r.at.Offset)
}

func (r *avroReader[T]) nextBlock() error {
	start := r.offset()
	if r.o.End > 0 && start >= r.o.End {
		return io.EOF
	}
	c := cursor{source: &r.source}
	rows, size := c.long(), c.long()
	from := c.at
	c.bytes(size)
	if sync := c.bytes(syncSize); c.err != nil {
		return c.err
	} else if !bytes.Equal(sync, r.sync) || rows < r.at.Skip {
		return errors.New("a block is damaged, or the file has changed")
	}
	packed := r.rest()[from : c.at-syncSize]
	r.pos += c.at
	if start < r.o.Start || rows == 0 {
		r.at = Position{Offset: r.offset(), Line: r.at.Line + rows}
		return nil
	}
	block, err := r.unpack(packed)
	if err == nil && rows > int64(max(len(block), 1<<20)) {
		err = fmt.Errorf("it claims %d rows in %d bytes", rows, len(block))
	}
	for i := int64(0); i < r.at.Skip && err == nil; i++ {
		block, err = r.schema.Decode(block, new(any))
	}
	if err != nil {
		return errors.New("a block cannot be read: " + err.Error())
	}
	r.block, r.left = block, rows-r.at.Skip
	return nil
}

// One zstd decoder serves all readers, since it is large and a Reader has no Close.
var zstdCodec = sync.OnceValues(func() (ocf.Codec, error) { return ocf.ZstdCodec(nil, nil) })

// unpacker gives a function whose result is newly allocated, since rows point into it.
func unpacker(name string) (_ func([]byte) ([]byte, error), err error) {
	var codec ocf.Codec
	switch name {
	case "null", "":
		return func(packed []byte) ([]byte, error) { return bytes.Clone(packed), nil }, nil
	case "deflate":
		codec = ocf.DeflateCodec(flate.DefaultCompression)
	case "snappy":
		codec = ocf.SnappyCodec()
	case "zstandard":
		codec, err = zstdCodec()
	default:
		err = fmt.Errorf("it is compressed with %q, not with deflate, snappy or zstandard", name)
	}
	return func(packed []byte) ([]byte, error) {
		return codec.(ocf.BoundedDecompressor).DecompressBounded(packed, maxBlockBytes)
	}, err
}
