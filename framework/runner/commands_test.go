package runner

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-stream/freshet/framework/internal/ops"
	"github.com/freshet-stream/freshet/framework/internal/secret"
	"github.com/freshet-stream/freshet/framework/topo"
)

// picky copies records to two topics. Its source rejects the text in one setting, and task 1 of its broadcast bolt that in another.
var picky = topo.Define("picky", "", func(b *topo.Builder) {
	atSource, atBolt := topo.Setting(b, "source", ""), topo.Setting(b, "bolt", "")
	records := topo.AddSource(b, "in", topo.Topics{Names: []string{"in"}}, topo.Func(func(_ context.Context, r *topo.Record, out topo.Out[string]) error {
		if string(r.Value) == atSource {
			return errors.New("the source rejects " + atSource)
		}
		out.Emit(r.Topic + ":" + string(r.Value))
		return nil
	}))
	copies := topo.AddBolt(b, "copy", func(t *topo.Task) (pickyBolt, error) { return pickyBolt{t.Index(), "in:" + atBolt}, nil }, topo.All(records))
	topo.WriteTopic(copies, "out", func(*topo.Task) (topo.Encoder[string], error) {
		return func(_ context.Context, v *string, r *topo.Record) error { r.Value = []byte(*v); return nil }, nil
	})
	b.Tasks(2)
})

type pickyBolt struct {
	task    int
	rejects string
}

func (p pickyBolt) Execute(_ context.Context, text string, out topo.Out[string]) error {
	if p.task == 1 && text == p.rejects {
		return errors.New("the bolt rejects " + text)
	}
	out.Emit(text + "@" + string(rune('0'+p.task)))
	return nil
}

// expect runs a command, and checks its exit code and that its output has each of the texts.
func expect(t *testing.T, line string, code int, texts ...string) string {
	t.Helper()
	var out strings.Builder
	got := Program{Topologies: []*topo.Topology{picky, stock}}.execute(t.Context(), strings.Fields(line), strings.NewReader("no\n"), &out, &out)
	for _, text := range texts {
		if !strings.Contains(out.String(), text) {
			t.Errorf("%s: %q is not in:\n%s", line, text, &out)
		}
	}
	if got != code {
		t.Fatalf("%s: exit code %d, want %d:\n%s", line, got, code, &out)
	}
	return out.String()
}

func TestMistakesNameTheirCause(t *testing.T) {
	file := func(text string) string {
		name := filepath.Join(t.TempDir(), "settings.yaml")
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return " --config " + name
	}
	for line, want := range map[string]string{
		"run pickey":                                        `did you mean "picky"?`,
		"run picky --brokres x":                             `did you mean "brokers"?`,
		"plan picky --set bolts=1":                          `did you mean "bolt"?`,
		"plan picky" + file("prefx: a"):                     `did you mean "prefix"?`,
		"plan picky" + file("tasks: many"):                  `tasks: "many" is not a valid int`,
		"plan picky" + file("set: {sorce: a}"):              `did you mean "source"?`,
		"run picky --set bolt={secret:absent}":              "FRESHET_SECRET_ABSENT",
		"run picky --set bolt={secret:../passwd}":           "secret name",
		"status picky":                                      "no brokers",
		"list --brokers x --sasl-mechanism plain":           "--allow-cleartext",
		"list --brokers x --sasl-user someone":              "no SASL mechanism",
		"list --brokers x --tls-cert only.pem":              "go together",
		"dlq":                                               "dlq list",
		"new " + filepath.Dir(file("")[len(" --config "):]): "is not empty",
	} {
		expect(t, line, 1, want)
	}
	t.Setenv("FRESHET_BROKER", "x")
	expect(t, "run picky", 1, "did you mean FRESHET_BROKERS?")
}

func TestPlanNeedsNoBroker(t *testing.T) {
	expect(t, "plan picky --prefix p", 0, "p.picky.g1.edge.in.copy", "p.picky.g1.copy.task-1", "transactional-id", "Create")
	expect(t, "plan picky --format mermaid", 0, `n0["in ×2"]`, `n0 -->|"all"| n2`)
	expect(t, "plan picky --format dot", 0, `n0 -> n2 [label="all"]`)
	if out := expect(t, "plan picky --precreated --json", 0); strings.Contains(out, "Create") || !json.Valid([]byte(out)) {
		t.Error(out)
	}
}

func TestTextCannotSteerTheTerminal(t *testing.T) {
	const text = "a\x1b[2J\u009b\u202e\rb"
	var out strings.Builder
	p := &printer{to: &out}
	p.json(text, "")
	var back string
	if err := json.Unmarshal([]byte(out.String()), &back); err != nil || back != text {
		t.Errorf("the JSON reads back as %q, %v", back, err)
	}
	p.table("A", [][]any{{text + "\nforged"}})
	if strings.ContainsAny(out.String(), "\x1b\u009b\u202e\r") || strings.Contains(out.String(), "\nforged") {
		t.Errorf("printed %q", out.String())
	}
}

func TestSkipReplayAndReset(t *testing.T) {
	t.Setenv("FRESHET_SECRET_WORD", "hunter2")
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	local, err := StartLocal(ctx, Config{Log: slog.New(slog.DiscardHandler)})
	must(err)
	defer func() { must(local.Shutdown()) }()
	client, broker := local.session.client, local.session.config.Brokers[0]
	t.Setenv("FRESHET_BROKERS", broker)
	await := func(test func(*ops.View) bool) {
		t.Helper()
		_, err := client.Await(ctx, "picky", func(v *ops.View) (bool, error) { return test(v), nil })
		must(err)
	}
	failing := func(component int) func(*ops.View) bool {
		return func(v *ops.View) bool {
			return v.State == ops.Failing && v.Findings[0].Component == v.Components[component].Name
		}
	}
	written := func(n int64) {
		t.Helper()
		await(func(v *ops.View) bool { return v.Components[1].Out == n && v.Backlog == 0 })
	}

	expect(t, "submit picky --set bolt=postgres://app:hunter2@db/app", 1, "seems to hold a secret")
	must(local.Submit(ctx, picky, Submission{Settings: map[string]string{"source": "{secret:word}", "bolt": "b"}}))
	producer, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.DefaultProduceTopic("in"))
	must(err)
	defer producer.Close()
	must(producer.ProduceSync(ctx, kgo.StringRecord("hunter2"), kgo.StringRecord("b")).FirstErr())
	await(failing(0))
	if out := expect(t, "status picky --json", 2, "the source rejects [secret]"); strings.Contains(out, "hunter2") {
		t.Errorf("the secret is in:\n%s", out)
	}
	expect(t, "skip picky", 0, "in task 0 has set aside")
	await(failing(1))
	expect(t, "tail picky in.copy", 0, "in:b\n") // an edge keeps only what is unread
	expect(t, "skip picky copy 1", 0)
	expect(t, "dlq list picky", 0, "skipped after: the source rejects [secret]", "in:b")

	must(local.Submit(ctx, picky, Submission{}))
	expect(t, "dlq replay picky --all", 0, "Sent 2 ")
	written(4)
	out := expect(t, "tail out", 0)
	for _, want := range []string{"in:b@0", "in:b@1", "in:hunter2@0", "in:hunter2@1"} {
		if strings.Count(out, want) != 1 {
			t.Errorf("%s is not once in:\n%s", want, out)
		}
	}
	expect(t, "dlq replay picky --all", 0, "Sent 0 ")
	expect(t, "tail picky in.cpy", 1, `did you mean "in.copy"?`)

	expect(t, "reset picky --yes", 1, "kill it first")
	must(local.Kill(ctx, "picky", 0))
	expect(t, "reset picky", 1, "topic freshet.picky.g1.state.copy", "topic freshet.picky.g1.status", "nothing was removed")
	expect(t, "reset picky --yes", 0)
	must(local.Submit(ctx, picky, Submission{Tasks: 3}))
	written(6)
	expect(t, "list", 0, "running")

	cut := time.Now().Add(time.Second)
	must(producer.ProduceSync(ctx, &kgo.Record{Value: []byte("c"), Timestamp: cut}).FirstErr())
	must(local.Kill(ctx, "picky", 0))
	expect(t, "reset picky --yes --to yesterday", 1, "a duration like 2h")
	expect(t, "reset picky --yes --to "+cut.Format(time.RFC3339Nano), 0)
	must(local.Submit(ctx, picky, Submission{}))
	written(2)
	expect(t, "tail out -n 2", 0, "in:c@0", "in:c@1")
}

func TestSASL(t *testing.T) {
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256"} {
		broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.EnableSASL(), kfake.Superuser(mechanism, "app", "open-sesame"))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(broker.Close)
		t.Setenv("FRESHET_SASL_PASSWORD", "open-sesame")
		expect(t, "list --allow-cleartext --sasl-user app --sasl-mechanism "+mechanism+" --brokers "+broker.ListenAddrs()[0], 0, "There is no topology")
	}
}

func TestTokensByClientCredentials(t *testing.T) {
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id, clientSecret, _ := r.BasicAuth(); id == "app" && clientSecret == "open-sesame" {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, `{"access_token":"granted","expires_in":60}`)
		}
	}))
	defer issuer.Close()
	t.Setenv("FRESHET_SECRET_CLIENT", "open-sesame")
	flags := securityFlags{Security: Security{AllowCleartext: true}, tokenURL: issuer.URL, clientID: "app", clientSecret: "{secret:client}"}
	s, err := flags.security(new(secret.Keeper))
	if err != nil {
		t.Fatal(err)
	}
	if token, err := s.Token(t.Context()); token != "granted" {
		t.Errorf("got %q, %v", token, err)
	}
}

type ending struct{ err error }

func (e ending) Next(context.Context, topo.Out[int64]) error { return e.err }

func TestAFailureLeavesTheOthersRunning(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	local, err := StartLocal(ctx, Config{Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = local.Shutdown() }()
	job := func(name string, end error, s Submission) error {
		if err := local.Submit(ctx, topo.Define(name, "", func(b *topo.Builder) {
			topo.AddSpout(b, "only", func(*topo.Task) (ending, error) { return ending{end}, nil })
		}), s); err != nil {
			return err
		}
		return local.Wait(ctx, name)
	}
	if err := errors.Join(local.Submit(ctx, picky, Submission{}), job("good", io.EOF, Submission{})); err != nil {
		t.Fatal(err)
	}
	if err := job("bad", topo.Fatal(errors.New("out of luck")), Submission{}); err == nil || !strings.Contains(err.Error(), "out of luck") {
		t.Errorf("a job that fails gives %v", err)
	}
	if err := job("good", io.EOF, Submission{}); err == nil || !strings.Contains(err.Error(), "--again") {
		t.Errorf("a job that has finished gives %v", err)
	}
	if err := job("good", io.EOF, Submission{Again: true}); err != nil {
		t.Error(err)
	}
	expect(t, "status good --brokers "+local.session.config.Brokers[0], 0, "good is finished", "generation 2")
	expect(t, "status picky --brokers "+local.session.config.Brokers[0], 0, "picky is running")
}
