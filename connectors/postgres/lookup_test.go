package postgres_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/connectors/postgres"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

const shops = `create table shops (id int, city_name text, size numeric); insert into shops values (1, 'Oslo', 2.50), (2, null, 1), (3, 'x', 1), (3, 'y', 1)`

func enriching[K comparable, V any](t *testing.T, q postgres.Query) *topotest.Sim {
	return topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
		keys := kafka.Read(b, "keys", kafka.Topic("in"), format.Avro[K]())
		kafka.Write(postgres.Enrich(keys, "shops", q, func(k K) K { return k }, func(k K, v *V) string {
			if v == nil {
				return fmt.Sprint(k, " none")
			}
			return fmt.Sprint(k, " ", *v)
		}), "out", format.Avro[string]())
	}), topotest.Tasks(1), topotest.MayFail())
}

func ask[K any](t *testing.T, sim *topotest.Sim, keys []K, want ...string) {
	t.Helper()
	before := len(sim.Records("out"))
	topotest.Send(sim, "in", 0, sim.Now(), keys...)
	sim.Drain()
	if got := topotest.Read[string](sim, "out")[before:]; !slices.Equal(got, want) || sim.Err() != nil {
		t.Errorf("got %q and error %v, want %q", got, sim.Err(), want)
	}
}

func TestLookupCaches(t *testing.T) {
	d := newDatabase(t, shops)
	sim := enriching[int, string](t, postgres.Query{URL: d.URL, SQL: "select city_name from shops where id = $1", Size: 2})
	ask(t, sim, []int{1, 9}, "1 Oslo", "9 none")
	d.Exec("update shops set city_name = 'Rome'; insert into shops values (9, 'Bern')")
	ask(t, sim, []int{1, 9}, "1 Oslo", "9 none")
	sim.Advance(time.Minute)
	ask(t, sim, []int{1, 9}, "1 Rome", "9 Bern")
	d.Exec("update shops set city_name = 'Riga'")
	ask(t, sim, []int{2, 9, 1}, "2 Riga", "9 Bern", "1 Riga")
}

func TestLookupSetsBadKeysAside(t *testing.T) {
	type shop struct{ CityName string }
	sim := enriching[string, shop](t, postgres.Query{URL: newDatabase(t, shops).URL, SQL: "select * from shops where id = $1"})
	ask(t, sim, []string{"1 or true", "2", "3", "1"}, "1 {Oslo}")
	expectLetters(t, sim, "invalid input syntax", "NULL", "too many rows")
}

func TestLookupOfRowsByTwoParts(t *testing.T) {
	type key struct {
		ID   int
		City string
	}
	sim := enriching[key, format.Row](t, postgres.Query{URL: newDatabase(t, shops).URL,
		SQL: "select id, size, 0.1::real r, null n, date '2026-04-03' d, interval '1 day' i from shops where id = $1 and city_name = $2"})
	ask(t, sim, []key{{1, "Oslo"}, {1, "Rome"}}, "{1 Oslo} {[id size r n d i] [1 2.50 0.1 <nil> 2026-04-03 00:00:00 +0000 UTC 1 day]}", "{1 Rome} none")
}

func TestLookupWaitsForTheDatabase(t *testing.T) {
	d := newDatabase(t, shops)
	r := newRelay(d)
	sim := enriching[int, struct{ CityName string }](t, postgres.Query{URL: r.url, SQL: "select * from shops where id = $1", TTL: -1})
	ask(t, sim, []int{1}, "1 {Oslo}")
	d.Exec("alter table shops add opened date")
	ask(t, sim, []int{1}, "1 {Oslo}")
	r.setDown(true)
	ask(t, sim, []int{1})
	for range 8 {
		sim.Advance(time.Minute)
	}
	r.setDown(false)
	sim.Advance(time.Minute)
	if got := topotest.Read[string](sim, "out"); len(got) != 3 {
		t.Errorf("got %q after the outage", got)
	}
	expectLetters(t, sim)
}

func TestWrongQueryStops(t *testing.T) {
	d := newDatabase(t, shops)
	for sql, want := range map[string]string{
		"select * from shop where id = $1":   "does not exist",
		"select * from shops":                "0 parameters",
		"select id from shops where id = $1": `no "CityName"`,
	} {
		sim := enriching[int, struct{ CityName string }](t, postgres.Query{URL: d.URL, SQL: sql})
		if sim.Drain(); sim.Err() == nil || !strings.Contains(sim.Err().Error(), want) {
			t.Errorf("%s: got %v, want %q", sql, sim.Err(), want)
		}
	}
}
