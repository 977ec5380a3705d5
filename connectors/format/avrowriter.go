package format

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"

	"github.com/klauspost/compress/flate"
	"github.com/linkedin/goavro/v2"

	"github.com/freshet-stream/freshet/framework/avro"
)

// avroWriter has goavro start a container file, and adds blocks of rows that our codec has encoded. Handing goavro
// the rows would mean turning each into a map first.
type avroWriter[T any] struct {
	sink
	codec *avro.Codec[T]
	sync  [syncSize]byte
	block []byte
	rows  int64

	// Deflate is the one compression that every Avro library must read.
	packer *flate.Writer
	packed bytes.Buffer
}

func (w *avroWriter[T]) start() (err error) {
	if w.packer, err = flate.NewWriter(nil, flate.BestSpeed); err != nil {
		return err
	}
	_, _ = rand.Read(w.sync[:]) // never fails
	var header bytes.Buffer
	_, err = goavro.NewOCFWriter(goavro.OCFConfig{
		W: &header, Schema: w.codec.Schema(), CompressionName: goavro.CompressionDeflateLabel, SyncMarker: w.sync,
	})
	w.buf = header.Bytes()
	return err
}

func (w *avroWriter[T]) Write(v *T) error {
	block, err := w.codec.Append(w.block, v)
	if err == nil && len(block)-len(w.block) > MaxRowBytes {
		err = errTooLong
	}
	if err != nil {
		return &RowError{Err: err}
	}
	if w.block, w.rows = block, w.rows+1; len(block) >= bufferSize || w.rows >= bufferSize {
		return w.Flush()
	}
	return w.err
}

func (w *avroWriter[T]) Size() int64 { return w.sink.Size() + int64(len(w.block)) }

func (w *avroWriter[T]) Flush() error {
	if w.rows > 0 {
		w.packed.Reset()
		w.packer.Reset(&w.packed)
		_, err := w.packer.Write(w.block)
		if err = errors.Join(err, w.packer.Close()); err != nil {
			return err
		}
		packed := w.packed.Bytes()
		w.buf = binary.AppendVarint(binary.AppendVarint(w.buf, w.rows), int64(len(packed)))
		w.buf = append(append(w.buf, packed...), w.sync[:]...)
		w.block, w.rows = w.block[:0], 0
	}
	return w.sink.Flush()
}

func (w *avroWriter[T]) Close() error { return w.Flush() }
