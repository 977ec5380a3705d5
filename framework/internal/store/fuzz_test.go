package store_test

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/internal/memdisk"
	"github.com/freshet-stream/freshet/framework/internal/store"
	"github.com/freshet-stream/freshet/internal/fuzztest"
)

type basket struct {
	Name  string
	Items []item
}

type item struct{ Count int }

// FuzzChangelog reads values under the schema that comes with them, in memory and through a disk.
func FuzzChangelog(f *testing.F) {
	codec, _ := avro.For[basket]()
	commitOf := func(schema string, value []byte) []byte {
		var w store.Writer
		w.Put("t", "value", schema, []byte("key"), value)
		return w.Commit(nil, []byte("checkpoint"))
	}
	value, _ := codec.Append(nil, &basket{"a", []item{{1}, {2}}})
	// Items that take no bytes let a count be as large as it likes.
	hollow := `{"type":"record","name":"basket","fields":[{"name":"Name","type":"string"},{"name":"Items","type":{"type":"array","items":{"type":"record","name":"item","fields":[]}}}]}`
	for _, spill := range []bool{false, true} {
		f.Add(commitOf(codec.Schema(), value), spill)
		f.Add(commitOf(codec.Schema(), binary.AppendVarint([]byte{0}, 1<<24)), spill)
		f.Add(commitOf(hollow, append(binary.AppendVarint([]byte{0}, 1<<24), 0)), spill)
	}
	f.Fuzz(func(t *testing.T, commit []byte, spill bool) {
		var home *store.Home
		if spill {
			home = homeOn(memdisk.Shelf{}, 1)
		}
		fuzztest.Frugal(t, len(commit), func() {
			// A table on a disk reports a fault by a panic, which its task catches.
			defer func() {
				if r := recover(); r != nil && !strings.HasPrefix(fmt.Sprint(r), store.ErrDisk.Error()) {
					panic(r)
				}
			}()
			c, err := store.NewCopy(home), error(nil)
			store.Pieces(commit, func(key, value []byte) {
				if err == nil {
					err = c.Apply(0, key, value)
				}
			})
			if err != nil {
				return
			}
			if restored, err := c.Finish(0); err == nil {
				_, _ = store.Open(restored, "t", "value", codec) // an error is as good as a table
			}
		})
	})
}
