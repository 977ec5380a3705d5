package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/file"
	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/connectors/postgres"
	"github.com/freshet-stream/freshet/connectors/postgres/postgrestest"
	"github.com/freshet-stream/freshet/examples/totals"
	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/framework/topo"
)

type payment struct{ ID, Account int }

// The table payments has no key, so a repeat would show. It refuses one row in a thousand.
const paymentTables = `create table payments (id int check (id % 1000 <> 999), account int); create table counts (key int primary key, value int)`

var (
	hourlyTotals  = register(totals.Topology)
	storePayments = register(topo.Define("payments", "", func(b *topo.Builder) {
		url, in := topo.Setting(b, "postgres", ""), topo.Setting(b, "in", "")
		var payments topo.Source[payment]
		if strings.HasSuffix(in, ".csv") {
			payments = file.Read(b, "in", in, format.CSV[payment]())
		} else {
			payments = kafka.Read(b, "in", kafka.Topic(in), format.CSV[payment]())
		}
		postgres.Write(payments, "insert", postgres.Table{URL: url, Name: "payments"})
		counts := flow.KeyBy(payments, func(p payment) int { return p.Account }).Count("count")
		postgres.Write(counts, "upsert", postgres.Table{URL: url, Name: "counts", Key: []string{"key"}})
	}))
)

func paymentLines(from, to int) (lines []string) {
	for id := from; id < to; id++ {
		lines = append(lines, fmt.Sprintf("%d,%d", id, id%50))
	}
	return lines
}

func TestPostgresAfterKillsEqualsACleanRun(t *testing.T) {
	const rounds, each = 6, 20_000
	c := newCluster(t)
	killed, clean := postgrestest.New(t, paymentTables), postgrestest.New(t, paymentTables)
	in, rng := c.topic("in", 2), rand.New(rand.NewPCG(1, 2))
	start := func(db *postgrestest.Schema) *process {
		return c.run(storePayments, "--tasks=2", "--set=in="+in, "--set=postgres="+db.URL)
	}
	count := func(db *postgrestest.Schema) int {
		return postgrestest.Column[int](db, "select count(*) from payments")[0]
	}
	for round := range rounds {
		c.produceText(in, paymentLines(round*each, (round+1)*each)...)
		before, p := count(killed), start(killed)
		// A batch that has just reached the database has yet to commit in Kafka.
		for deadline := time.Now().Add(patience); count(killed) == before && time.Now().Before(deadline); {
			time.Sleep(5 * time.Millisecond)
		}
		time.Sleep(time.Duration(round%2*rng.IntN(60)) * time.Millisecond)
		p.kill()
	}
	const refused = rounds * each / 1000
	finish := func(db *postgrestest.Schema, p *process) {
		eventually(t, func() error {
			if n, counted := count(db), postgrestest.Column[int](db, "select coalesce(sum(value), 0) from counts")[0]; n < rounds*each-refused || counted < rounds*each {
				return fmt.Errorf("%d rows are stored and %d counted", n, counted)
			}
			return nil
		})
		p.stop()
	}
	finish(killed, start(killed))
	finish(clean, spawn(t, "run", storePayments.Name, "--brokers", c.brokers, "--prefix", c.name("clean"), "--data-dir", t.TempDir(),
		"--tasks=2", "--set=in="+in, "--set=postgres="+clean.URL))
	for _, table := range []string{"payments", "counts"} {
		if got, want := killed.Rows("select * from "+table+" order by 1"), clean.Rows("select * from "+table+" order by 1"); !slices.Equal(got, want) {
			t.Errorf("%s has %d rows, which differ from a clean run's %d", table, len(got), len(want))
		}
	}
	letters := slices.Sorted(slices.Values(texts(c.await(c.internal(storePayments, "dead"), refused))))
	if n := len(letters); n != refused || len(slices.Compact(letters)) != refused {
		t.Errorf("%d dead letters, want one for each of %d rows", n, refused)
	}
}

func TestSecondEmbeddedRunIntoATableSkipsNothing(t *testing.T) {
	t.Parallel()
	db, in := postgrestest.New(t, paymentTables), filepath.Join(t.TempDir(), "in.csv")
	for _, ids := range [][2]int{{0, 600}, {600, 900}} {
		must(t, os.WriteFile(in, []byte("id,account\n"+strings.Join(paymentLines(ids[0], ids[1]), "\n")), 0o600))
		spawn(t, "run", storePayments.Name, "--tasks=2", "--set=in="+in, "--set=postgres="+db.URL).succeeds()
	}
	if got := db.Rows("select count(*), count(distinct id) from payments"); got[0] != "(900,900)" {
		t.Errorf("rows and distinct ids: %s, want 900 of each", got)
	}
}

func TestTotalsExample(t *testing.T) {
	t.Parallel()
	db := postgrestest.New(t, "")
	spawn(t, "run", hourlyTotals.Name, "--set=input=../../examples/totals/sales.csv", "--set=postgres="+db.URL).succeeds()
	if got := db.Rows("select count(*), sum(amount), bool_and(closed) from totals"); got[0] != "(4,1226.70,t)" {
		t.Errorf("got %s", got)
	}
}
