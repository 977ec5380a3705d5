package registry_test

import (
	"errors"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/freshet-stream/freshet/connectors/format"
	ft "github.com/freshet-stream/freshet/connectors/format/internal/formattest"
	"github.com/freshet-stream/freshet/connectors/format/registry"
)

type stock struct {
	Name string `avro:"name"`
	Qty  int64  `avro:"qty"`
}

const wider = `{"type":"record","name":"S","fields":[{"name":"added","type":"boolean"},{"name":"qty","type":"int"},{"name":"name","type":"string"}]}`

func start(t testing.TB, opts ...srfake.Option) (*srfake.Registry, registry.Config) {
	fake := srfake.New(opts...)
	t.Cleanup(fake.Close)
	return fake, registry.Config{URLs: []string{fake.URL()}, Subject: "stock-value"}
}

func decode[T any](t *testing.T, f format.Message[T], data string) (v T, err error) {
	t.Helper()
	decode, err := f.Decoder()
	ft.Must(t, err)
	err = decode(t.Context(), []byte(data), &v)
	return v, err
}

func encode[T any](t *testing.T, f format.Message[T], v T) (string, error) {
	t.Helper()
	encode, err := f.Encoder()
	ft.Must(t, err)
	data, err := encode(t.Context(), nil, &v)
	return string(data), err
}

func TestRoundTrip(t *testing.T) {
	_, c := start(t, srfake.WithAuth("Bearer secret"))
	c.Token = "secret"
	other := c
	other.Subject = "json-value"
	for _, test := range []struct {
		f    format.Message[stock]
		want string
	}{
		{registry.Avro[stock](c), "\x00\x00\x00\x00\x01\x02a\x04"},
		{registry.JSON[stock](other, `{"type":"object"}`), "\x00\x00\x00\x00\x02" + `{"Name":"a","Qty":2}`},
	} {
		data, err := encode(t, test.f, stock{"a", 2})
		ft.Must(t, err)
		ft.Equal(t, data, test.want)
		got, err := decode(t, test.f, data)
		ft.Must(t, err)
		ft.Equal(t, got, stock{"a", 2})
	}
}

func TestProducerAddsAField(t *testing.T) {
	fake, c := start(t)
	fake.SeedSchema("s", 1, 7, sr.Schema{Schema: wider})
	got, err := decode(t, registry.Avro[stock](c), "\x00\x00\x00\x00\x07\x01\x04\x02a")
	ft.Must(t, err)
	ft.Equal(t, got, stock{"a", 2})
	row, err := decode(t, registry.Avro[format.Row](c), "\x00\x00\x00\x00\x07\x01\x04\x02a")
	ft.Must(t, err)
	ft.Equal(t, row, format.Row{Names: []string{"added", "qty", "name"}, Values: []any{true, int64(2), "a"}})
}

func TestReferences(t *testing.T) {
	fake, c := start(t)
	fake.SeedSchema("s", 1, 7, sr.Schema{Schema: wider})
	fake.SeedSchema("outer", 1, 8, sr.Schema{
		Schema:     `{"type":"record","name":"O","fields":[{"name":"a","type":"S"},{"name":"b","type":"S"}]}`,
		References: []sr.SchemaReference{{Name: "S", Subject: "s", Version: 1}},
	})
	type pair struct{ A, B stock }
	got, err := decode(t, registry.Avro[pair](c), "\x00\x00\x00\x00\x08\x01\x04\x02a\x01\x06\x02b")
	ft.Must(t, err)
	ft.Equal(t, got, pair{stock{"a", 2}, stock{"b", 3}})
}

func TestBadData(t *testing.T) {
	fake, c := start(t)
	fake.SeedSchema("s", 1, 7, sr.Schema{Schema: wider})
	fake.SeedSchema("t", 1, 8, sr.Schema{Schema: `"string"`})
	fake.SeedSchema("u", 1, 9, sr.Schema{Schema: `{}`, Type: sr.TypeJSON})
	for data, want := range map[string]string{
		"": "framing", `{"qty":1}`: "framing", "\x00\x00\x00\x00\x63": "no schema with this id", "\x00\x00\x00\x00\x07\x01\x04\x02a!": "bytes follow",
		"\x00\x00\x00\x00\x08\x02a": "schema 8", "\x00\x00\x00\x00\x09{}": "not Avro",
	} {
		_, err := decode(t, registry.Avro[stock](c), data)
		ft.Fails(t, err, want)
		ft.Equal(t, errors.Is(err, format.ErrUnavailable), false)
	}
}

func TestOutageIsNeverBadData(t *testing.T) {
	fake, c := start(t)
	fake.SeedSchema("s", 1, 7, sr.Schema{Schema: wider})
	var status, requests atomic.Int64
	fake.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		requests.Add(1)
		if status.Load() != 0 {
			w.WriteHeader(int(status.Load()))
			_, _ = w.Write([]byte("{}"))
		}
		return status.Load() != 0
	})
	f, message := registry.Avro[stock](c), "\x00\x00\x00\x00\x07\x01\x04\x02a"
	dec, err := f.Decoder()
	ft.Must(t, err)
	enc, err := f.Encoder()
	ft.Must(t, err)
	both := func() (error, error) {
		_, err := enc(t.Context(), nil, &stock{})
		return dec(t.Context(), []byte(message), new(stock)), err
	}
	for _, code := range []int64{200, 401, 403, 404, 409, 429, 500, 503} {
		status.Store(code)
		if a, b := both(); !errors.Is(a, format.ErrUnavailable) || !errors.Is(b, format.ErrUnavailable) {
			t.Errorf("status %d gave %v and %v", code, a, b)
		}
	}
	status.Store(0)
	ft.Must(t, errors.Join(both()))
	before := requests.Load()
	ft.Must(t, errors.Join(both()))
	ft.Equal(t, requests.Load(), before)

	fake.Close()
	_, err = decode(t, f, message)
	ft.Equal(t, errors.Is(err, format.ErrUnavailable), true)
}

func TestNoRegister(t *testing.T) {
	_, c := start(t)
	lookup := c
	lookup.NoRegister = true
	_, err := encode(t, registry.Avro[stock](lookup), stock{})
	ft.Equal(t, errors.Is(err, format.ErrUnavailable), true)
	want, err := encode(t, registry.Avro[stock](c), stock{})
	ft.Must(t, err)
	got, err := encode(t, registry.Avro[stock](lookup), stock{})
	ft.Must(t, err)
	ft.Equal(t, got, want)
}

func TestIncompleteConfig(t *testing.T) {
	_, err := registry.Avro[stock](registry.Config{}).Decoder()
	ft.Fails(t, err, "URL is not set")
	_, c := start(t)
	_, err = registry.JSON[stock](c, "").Encoder()
	ft.Fails(t, err, "needs a JSON Schema")
	c.Subject = ""
	_, err = registry.Avro[stock](c).Encoder()
	ft.Fails(t, err, "needs a Subject")
}

func BenchmarkMessage(b *testing.B) {
	_, c := start(b)
	for name, f := range map[string]format.Message[stock]{"plain": format.Avro[stock](), "framed": registry.Avro[stock](c)} {
		encode, err := f.Encoder()
		ft.Must(b, err)
		decode, err := f.Decoder()
		ft.Must(b, err)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			ctx, in, out, data := b.Context(), stock{"green tea", 1234}, stock{}, []byte(nil)
			for b.Loop() {
				if data, err = encode(ctx, data[:0], &in); err != nil || decode(ctx, data, &out) != nil {
					b.Fatal("no round trip")
				}
			}
		})
	}
}
