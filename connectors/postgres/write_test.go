package postgres_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/freshet-stream/freshet/connectors/connectortest"
	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/postgres"
	"github.com/freshet-stream/freshet/connectors/postgres/postgrestest"
	"github.com/freshet-stream/freshet/framework/avro"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	newDatabase(t, "") // skips the whole test at once
	connectortest.Sink{New: func(t *testing.T) (func(topo.Source[connectortest.Row]), func(*topotest.Sim) []connectortest.Row) {
		d := newDatabase(t, "create table rows (id bigint, text text)")
		return func(src topo.Source[connectortest.Row]) {
				postgres.Write(src, "sink", postgres.Table{URL: d.URL, Name: "rows"})
			}, func(*topotest.Sim) []connectortest.Row {
				return postgrestest.Column[connectortest.Row](d.Schema, "select to_json(rows) from rows")
			}
	}}.Run(t)
}

type item struct {
	ID int
	N  int
}

func items(n, keys int) (all []item) {
	for i := range n {
		all = append(all, item{i % keys, i})
	}
	return all
}

func TestUpsertsAndLettersSurviveFaults(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			// The trigger counts a write that is not newer than the row, as a replay would be.
			d := newDatabase(t, `create table items (id int primary key, n int check (n % 10 <> 9), stale int default 0);
				create function audit() returns trigger language plpgsql as
					'begin new.stale := old.stale + (new.n <= old.n)::int; return new; end';
				create trigger audit before update on items for each row execute function audit();
				create table log (id int, n int check (n % 10 <> 9))`)
			sim := topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
				rows := emit(b, items(300, 10))
				postgres.Write(rows, "upsert", postgres.Table{URL: d.URL, Name: "items", Key: []string{"id"}})
				postgres.Write(rows, "insert", postgres.Table{URL: d.URL, Name: "log"})
			}), topotest.Tasks(2), topotest.Small())
			rng := rand.New(rand.NewPCG(seed, 1))
			if sim.Shake(rng, 500); seed%2 == 1 {
				if err := sim.Rescale(1 + int(seed)/2); err != nil {
					t.Fatal(err)
				}
			}
			sim.Shake(rng, 1500)
			sim.Advance(time.Minute)
			d.expect("select count(*), min(n), max(n), sum(stale) from items", "(9,290,298,0)")
			d.expect("select count(*), count(distinct n) from log", "(270,270)")
			distinct := map[string]bool{}
			for _, l := range sim.DeadLetters() {
				distinct[l.Component+string(l.Value)] = true
			}
			if n := len(sim.DeadLetters()); n != 60 || len(distinct) != 60 || !sim.Ended() {
				t.Errorf("%d dead letters, %d distinct, ended %v; want 30 from each sink", n, len(distinct), sim.Ended())
			}
		})
	}
}

func TestRejectedRowsGoAlone(t *testing.T) {
	type row struct {
		ID     int64
		Code   string
		Parent *int
	}
	d := newDatabase(t, `create table t (id int primary key, code varchar(3), parent int references t deferrable initially deferred);
		create function guard() returns trigger language plpgsql as $$begin if new.code = 'no' then raise 'vetoed'; end if; return new; end$$;
		create trigger guard before insert on t for each row execute function guard()`)
	sim := writing(t, postgres.Table{URL: d.URL, Name: "t"}, []row{
		{1, "a", nil}, {1, "dup", nil}, {2, "long", nil}, {1 << 40, "big", nil}, {3, "b", new(1)}, {4, "c", new(99)},
		{5, "no", nil}, {6, "\x00", nil}, {7, "\xff", nil}, {8, "d", nil},
	})
	sim.Drain()
	d.expect("select * from t order by id", "(1,a,)", "(3,b,1)", "(8,d,)")
	expectLetters(t, sim, "Key (id)=(1) already exists", `in column code: "long"`, `{"ID":1099511627776,"Code":"big","Parent":null} ERROR: value`,
		"Key (parent)=(99)", "vetoed", "0x00", "0xff")
}

func TestUpsertKeepsTheLastSoundRow(t *testing.T) {
	type row struct {
		Shop *string
		Day  int
		N    int
	}
	d := newDatabase(t, `create table t (shop text, day int, n int check (n >= 0), note text default 'kept', unique (shop, day));
		insert into t values ('a', 1, 0, 'mine')`)
	a, b := new("a"), new("b")
	sim := writing(t, postgres.Table{URL: d.URL, Name: "t", Key: []string{"shop", "Day"}},
		[]row{{a, 1, 1}, {b, 1, 1}, {a, 1, 2}, {a, 2, 5}, {b, 1, -1}, {nil, 1, 1}})
	sim.Drain()
	d.expect("select * from t order by 1, 2", "(a,1,2,mine)", "(a,2,5,kept)", "(b,1,1,kept)")
	expectLetters(t, sim, "t_n_check", `key column "shop" is null`)
}

func TestTypes(t *testing.T) {
	type mood string
	type Stamps struct{ At, Plain, Day time.Time }
	type row struct {
		Stamps
		UnitPrice, Odd float64
		Small          float32
		Exact, UUID    string
		Mood           mood
		OK             bool `db:"fine"`
		Skipped        int  `db:"-"`
		Raw            []byte
		Tags           []string
		Doc            map[string]int
		Nested         item
		Took           time.Duration
	}
	d := newDatabase(t, `create type mood as enum ('glad');
		create table t (serial int generated always as identity, at timestamptz, plain timestamp, day date, unit_price numeric(8,2), odd float8, small real,
			exact numeric, uuid uuid, mood mood, fine bool, raw bytea, tags text[], doc jsonb, nested jsonb, took interval)`)
	at := time.Date(2026, 4, 3, 1, 2, 3, 4000, time.FixedZone("", 7200))
	writing(t, postgres.Table{URL: d.URL + "&timezone=Asia/Tokyo", Name: "t"}, []row{{Stamps{at, at, at}, 12.5, math.Inf(1), 0.1, "12345678901234567890.5",
		"00000000-0000-0000-0000-000000000001", "glad", true, 1, []byte{0, '\\'}, []string{"a\tb", "NULL"}, map[string]int{"k": 1}, item{1, 2}, 90 * time.Second}}).Drain()
	d.expect("select serial, at, plain, day from t", `(1,"2026-04-02 23:02:03.000004+00","2026-04-02 23:02:03.000004",2026-04-02)`)
	d.expect("select unit_price, odd, small, exact, uuid, mood, fine, took from t",
		"(12.50,Infinity,0.1,12345678901234567890.5,00000000-0000-0000-0000-000000000001,glad,t,00:01:30)")
	d.expect(`select encode(raw, 'hex'), tags = array[E'a\tb', 'NULL'], doc->'k', nested->'N' from t`, "(005c,t,1,2)")
}

func TestTextAndNamesStayWhatTheyAre(t *testing.T) {
	type row struct {
		Text string `db:"se\"lect; --"`
	}
	for _, key := range [][]string{nil, {`se"lect; --`}} {
		d := newDatabase(t, `create table "My ""Table""" (n serial, "se""lect; --" text unique)`)
		texts := []string{"", "'); drop table x; --", `\.`, `\N`, "a\tb\r\n\\.\n", "é😀"}
		var rows []row
		for _, text := range texts {
			rows = append(rows, row{text})
		}
		writing(t, postgres.Table{URL: d.URL, Name: `My "Table"`, Key: key}, rows).Drain()
		got := postgrestest.Column[string](d.Schema, `select "se""lect; --" from "My ""Table""" order by "se""lect; --" collate "C"`)
		if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", texts) {
			t.Errorf("key %q: got %q, want %q", key, got, texts)
		}
	}
}

func TestRowsOfChangingShape(t *testing.T) {
	codec, err := avro.Custom(`"string"`, func(dst []byte, r *format.Row) ([]byte, error) {
		text, err := json.Marshal([]any{r.Names, r.Values})
		return append(append(dst, byte(2*len(text))), text...), err
	}, func(src []byte, r *format.Row) ([]byte, error) {
		*r = format.Row{}
		end := 1 + src[0]/2
		return src[end:], json.Unmarshal(src[1:end], &[]any{&r.Names, &r.Values})
	})
	if err != nil {
		t.Fatal(err)
	}
	row := func(names string, values ...any) format.Row {
		return format.Row{Names: strings.Split(names, ","), Values: values}
	}
	d := newDatabase(t, "")
	sim := topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
		postgres.Write(emit(b, []format.Row{row("id,Unit price", 1, 2.5), row("doc,id", []any{1, "x"}, 2), row("id,colour", 3, "red"),
			row("doc", nil), row("id,doc", 1, map[string]any{"a": true}), row("id,unit_price", 2, nil), row("id,doc", 4),
		}).Codec(codec), "sink", postgres.Table{URL: d.URL, Name: "t", Key: []string{"id"},
			Create: "create table t (id int primary key, unit_price numeric default 9, doc jsonb)"})
	}), topotest.Tasks(4))
	sim.Drain()
	d.expect("select id, unit_price, doc->>'a', doc->>1 from t order by id", "(1,2.5,true,)", "(2,,,x)")
	if n := len(sim.DeadLetters()); n != 3 {
		t.Errorf("%d dead letters, want those with an unknown column, no key and a value short", n)
	}
}

func TestView(t *testing.T) {
	d := newDatabase(t, "create table t (id int, n int); create view v as select * from t where n < 2 with check option")
	sim := writing(t, postgres.Table{URL: d.URL, Name: "v"}, items(3, 3))
	sim.Drain()
	d.expect("select * from t", "(0,0)", "(1,1)")
	expectLetters(t, sim, "check option")
}

func TestWrongSetupStops(t *testing.T) {
	d := newDatabase(t, "create table t (id int, n int); create table narrow (id int)")
	for want, table := range map[string]postgres.Table{
		`there is no table "T"`: {URL: d.URL, Name: "T"},
		`there is no "N"`:       {URL: d.URL, Name: "narrow"},
		`there is no "nope"`:    {URL: d.URL, Name: "t", Key: []string{"nope"}},
		"no unique":             {URL: d.URL, Name: "t", Key: []string{"id"}},
		"syntax error":          {URL: d.URL, Name: "u", Create: "create tabel u ()"},
		"does not exist":        {URL: d.with(func(u *url.URL) { u.Path = "/no_such_database" }), Name: "t"},
	} {
		sim := writing(t, table, items(3, 3), topotest.MayFail())
		if sim.Drain(); sim.Err() == nil || !strings.Contains(sim.Err().Error(), want) {
			t.Errorf("got %v, want an error with %q", sim.Err(), want)
		}
	}
}

func TestMistakesAreFoundWhenBuilding(t *testing.T) {
	_, err := topo.Define("test", "", func(b *topo.Builder) {
		postgres.Write(emit(b, []int{1}), "sink", postgres.Table{URL: "postgres://me:se/cret@127.0.0.1/db"})
	}).Build(topo.Options{})
	for _, want := range []string{"URL is not valid", "no name", "must be a struct"} {
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "cret") {
			t.Errorf("got %v, want %q and no password", err, want)
		}
	}
}

func TestOutageIsWaitedFor(t *testing.T) {
	d := newDatabase(t, "create table t (id int, n int)")
	r := newRelay(d)
	sim := writing(t, postgres.Table{URL: r.url, Name: "t"}, items(200, 200), topotest.Small())
	for outage := range 3 {
		r.setDown(true)
		for range 8 {
			sim.Advance(time.Minute)
		}
		if sim.Ended() {
			t.Fatalf("the job ended during outage %d", outage)
		}
		r.setDown(false)
		sim.Crash()
		for range 30 {
			sim.Step()
		}
	}
	sim.Advance(time.Minute)
	d.expect("select count(*), count(distinct n) from t", "(200,200)")
	expectLetters(t, sim)
}

// halfDone returns a sink that has committed some rows and has more in hand.
func halfDone(d *database, options ...topotest.Option) *topotest.Sim {
	sim := writing(d.t, postgres.Table{URL: d.URL, Name: "t"}, items(50, 50), options...)
	for postgrestest.Column[int](d.Schema, "select count(*) from t")[0] < 10 {
		sim.Step()
		sim.Commit()
	}
	return sim
}

func TestStaleRunnerIsFenced(t *testing.T) {
	d := newDatabase(t, "create table t (id int, n int)")
	sim := halfDone(d)
	d.Exec("update freshet_positions set epoch = epoch + 1000")
	sim.Advance(time.Minute)
	d.expect("select count(*) from t", "(10)")
}

func TestFrozenOwnerIsCutOff(t *testing.T) {
	d := newDatabase(t, `create table t (id int, n int); create table names (name text);
		create function note() returns trigger language plpgsql as
			$$begin insert into names values (current_setting('application_name')); return null; end$$;
		create trigger note after insert on t execute function note()`)
	sim := halfDone(d)
	frozen, err := pgx.Connect(t.Context(), d.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer frozen.Close(context.Background())
	if _, err := frozen.Exec(t.Context(), `begin; select set_config('application_name', name, true) from names;
		update freshet_positions set updated = now(); insert into t values (10, 10)`); err != nil {
		t.Fatal(err)
	}
	sim.Crash()
	sim.Drain()
	d.expect("select count(*), count(distinct n) from t", "(50,50)")
}

func TestRestoredDatabaseIsNoticed(t *testing.T) {
	d := newDatabase(t, "create table t (id int, n int)")
	sim := halfDone(d, topotest.MayFail())
	d.Exec(`update freshet_positions set position = position || '{"offset": 0, "index": 0}'`)
	sim.Crash()
	if sim.Drain(); sim.Err() == nil || !strings.Contains(sim.Err().Error(), "has lost rows") {
		t.Errorf("got %v", sim.Err())
	}
}

func TestRejectionsAreForgottenOnceCommitted(t *testing.T) {
	d := newDatabase(t, "create table t (id int, n int check (n > 2))")
	sim := halfDone(d)
	sim.Drain()
	d.expect("select rejected is null from freshet_positions", "(t)")
	expectLetters(t, sim, `"N":0`, `"N":1`, `"N":2`)
}
