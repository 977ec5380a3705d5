package flow

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"math/big"
	"reflect"
	"time"

	"github.com/freshet-stream/freshet/framework/topo"
)

// A keyring tells a timer whose it is. Most keys can be read back from their bytes. One of type any cannot, so it is
// stored for as long as the key has an open window.
type keyring[K any] struct {
	task   *topo.Task
	stored *topo.Value[[]byte]
}

// boxed lets gob take a nil key.
type boxed struct{ Key any }

func newKeyring[K any](t *topo.Task) keyring[K] {
	if reflect.TypeFor[K]().Kind() != reflect.Interface {
		return keyring[K]{task: t}
	}
	gob.Register([]any{})
	gob.Register(map[string]any{})
	gob.Register(time.Time{})
	gob.Register(json.Number(""))
	gob.Register(new(big.Rat))
	return keyring[K]{t, topo.KeyedValue[[]byte](t, "key")}
}

func remember[K, T any](r keyring[K], key func(T) K, v T) error {
	if r.stored == nil || r.stored.Get() != nil {
		return nil
	}
	var data bytes.Buffer
	err := gob.NewEncoder(&data).Encode(boxed{key(v)})
	r.stored.Set(data.Bytes())
	return topo.Bad(err)
}

func (r keyring[K]) current() (K, error) {
	if r.stored == nil {
		return topo.CurrentKey[K](r.task), nil
	}
	var box boxed
	err := gob.NewDecoder(bytes.NewReader(r.stored.Get())).Decode(&box)
	key, _ := box.Key.(K)
	return key, err
}

// release forgets the current key if it has nothing left in c.
func (r keyring[K]) release(c contents) {
	if r.stored != nil {
		if _, more := c.first(earliest); !more {
			r.stored.Delete()
		}
	}
}
