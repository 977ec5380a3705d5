package kafka_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
)

var in = []string{"in"}

func copying(t *testing.T, topics topo.Topics) *topotest.Sim {
	return topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
		kafka.Write(kafka.Read(b, "copy", topics, format.Text()), "out", format.Text())
	}), topotest.Tasks(2), topotest.MayFail())
}

func produce(sim *topotest.Sim, topic string, partition int, values ...string) {
	for _, v := range values {
		sim.Produce(topo.Record{Topic: topic, Partition: partition, Time: sim.Now(), Value: []byte(v)})
	}
}

// expect drains, and compares the sorted output.
func expect(t *testing.T, sim *topotest.Sim, want ...string) {
	t.Helper()
	sim.Drain()
	var got []string
	for _, r := range sim.Records("out") {
		got = append(got, string(r.Value))
	}
	if slices.Sort(got); !slices.Equal(got, want) || sim.Err() != nil {
		t.Errorf("got %q and error %v, want %q", got, sim.Err(), want)
	}
}

func expectStop(t *testing.T, sim *topotest.Sim, want string) {
	t.Helper()
	if sim.Drain(); sim.Err() == nil || !strings.Contains(sim.Err().Error(), want) || sim.Ended() {
		t.Errorf("got error %v and ended %v, want %q", sim.Err(), sim.Ended(), want)
	}
}

func TestPatternFollowsTopics(t *testing.T) {
	sim := copying(t, topo.Topics{Pattern: "in-.|freshet.*"})
	produce(sim, "in-a", 0, "1", "2")
	produce(sim, "in-too-long", 0, "no")
	expect(t, sim, "1", "2")
	produce(sim, "in-b", 2, "3")
	expect(t, sim, "1", "2", "3")
	sim.DeleteTopic("in-a")
	sim.DeleteTopic("in-b")
	produce(sim, "in-b", 2, "4")
	expect(t, sim, "1", "2", "3", "4")
	sim.Crash()
	produce(sim, "in-a", 0, "5")
	expect(t, sim, "1", "2", "3", "4", "5")
}

func TestStartAppliesOnlyOnce(t *testing.T) {
	for name, topics := range map[string]topo.Topics{"end": {Names: in, FromEnd: true}, "time": {Names: in, FromTime: topotest.Start.Add(time.Second)}} {
		t.Run(name, func(t *testing.T) {
			sim := copying(t, topics)
			produce(sim, "in", 0, "old")
			expect(t, sim)
			sim.Crash()
			produce(sim, "in", 0, "1")
			produce(sim, "in", 1, "2") // a new partition, of a task that had none
			expect(t, sim, "1", "2")
		})
	}
}

func TestBoundedKeepsTheEndOfItsFirstStart(t *testing.T) {
	sim := copying(t, topo.Topics{Names: in, Bounded: true})
	produce(sim, "in", 0, "1", "2", "3")
	sim.Step()
	sim.Commit()
	sim.Crash()
	produce(sim, "in", 0, "later")
	produce(sim, "in", 2, "new partition")
	if expect(t, sim, "1", "2", "3"); !sim.Ended() {
		t.Error("it has not ended")
	}
}

func TestAPatternMayEndInQuotedText(t *testing.T) {
	expectStop(t, copying(t, topo.Topics{Pattern: `\Qorders.v1`, Bounded: true}), "no topic matches")
}

func TestBoundedPatternMustMatch(t *testing.T) {
	expectStop(t, copying(t, topo.Topics{Pattern: "misspelt.*", Bounded: true}), "no topic matches")
}

func TestBoundedReadThatIsCutShortStops(t *testing.T) {
	sim := copying(t, topo.Topics{Pattern: "in", Bounded: true})
	produce(sim, "in", 0, "1", "2", "3")
	sim.Step()
	sim.DeleteTopic("in")
	expectStop(t, sim, "topic in was deleted")
}

func TestBoundedReadDoesWithoutATopicThatItHasFinished(t *testing.T) {
	sim := copying(t, topo.Topics{Names: []string{"a", "b"}, Bounded: true})
	produce(sim, "b", 0, "1", "2", "3")
	sim.Step()
	sim.DeleteTopic("a")
	expect(t, sim, "1", "2", "3")
}

func TestLostInput(t *testing.T) {
	for _, c := range []struct {
		lose    func(*topotest.Sim)
		message string
		skipped []string
	}{
		{func(sim *topotest.Sim) { sim.DeleteTopic("in") }, "topic in was deleted: what in[0] held from offset 1", []string{"0"}},
		{func(sim *topotest.Sim) {
			sim.DeleteTopic("in")
			produce(sim, "in", 0, "a", "b")
		}, "deleted and created again", []string{"0", "a", "b"}},
		{func(sim *topotest.Sim) {
			produce(sim, "in", 0, "1", "2", "3", "4", "5")
			sim.DeleteRecords("in", 0, 4)
		}, "in[0] has lost offsets 1 to 3", []string{"0", "4", "5"}},
	} {
		for variant := range 4 {
			skip, whileDown := variant&1 != 0, variant&2 != 0
			sim := copying(t, topo.Topics{Names: in, SkipLost: skip})
			produce(sim, "in", 0, "0")
			if expect(t, sim, "0"); whileDown {
				sim.Crash()
			}
			if c.lose(sim); skip {
				expect(t, sim, c.skipped...)
			} else {
				expectStop(t, sim, c.message)
			}
		}
	}
}
