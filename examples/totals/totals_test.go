package totals

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/postgres/postgrestest"
	"github.com/freshet-stream/freshet/framework/topotest"
)

func TestTotals(t *testing.T) {
	for follow, lastClosed := range map[string]string{"false": "t", "true": "f"} {
		db := postgrestest.New(t, "")
		sim := topotest.New(t, Topology, topotest.Tasks(2), topotest.Set("input", "sales.csv"), topotest.Set("postgres", db.URL), topotest.Set("follow", follow))
		sim.Shake(rand.New(rand.NewPCG(1, 2)), 300)
		for range 5 {
			sim.Advance(time.Minute)
		}
		want := []string{
			`(Harbour,"2026-04-03 09:00:00+00",12.70,t)`,
			`(Harbour,"2026-04-03 10:00:00+00",1204.00,t)`,
			`("Mill Street","2026-04-03 09:00:00+00",2.00,t)`,
			`("Mill Street","2026-04-03 11:00:00+00",8.00,` + lastClosed + ")",
		}
		if got := db.Rows("select * from totals order by shop, hour"); !slices.Equal(got, want) {
			t.Errorf("follow=%s:\n got %q\nwant %q", follow, got, want)
		}
	}
}
