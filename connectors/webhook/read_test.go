package webhook_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/connectors/connectortest"
	"github.com/freshet-stream/freshet/connectors/format"
	"github.com/freshet-stream/freshet/connectors/kafka"
	"github.com/freshet-stream/freshet/connectors/webhook"
	"github.com/freshet-stream/freshet/framework/topo"
	"github.com/freshet-stream/freshet/framework/topotest"
	"github.com/freshet-stream/freshet/internal/porttest"
)

type row = connectortest.Row

type answer struct {
	status int
	text   string
}

func post(ctx context.Context, address string, body io.Reader, change func(*http.Request)) answer {
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address, body)
	if err != nil {
		return answer{0, err.Error()}
	}
	if r.Close = true; change != nil {
		change(r)
	}
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return answer{0, err.Error()}
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return answer{response.StatusCode, string(text)}
}

func TestSpoutConformance(t *testing.T) {
	connectortest.Spout{Guarantee: connectortest.AtLeastOnce, Endless: true, New: func(t *testing.T, rows []row) func(*topo.Builder) topo.Source[row] {
		address := porttest.Free().String()
		var clients sync.WaitGroup
		t.Cleanup(clients.Wait)
		for chunk := range slices.Chunk(rows, len(rows)/20+1) {
			var body bytes.Buffer
			for _, r := range chunk {
				_ = json.NewEncoder(&body).Encode(r)
			}
			clients.Go(func() {
				for t.Context().Err() == nil && post(t.Context(), address, bytes.NewReader(body.Bytes()), nil).status != http.StatusNoContent {
					time.Sleep(2 * time.Millisecond)
				}
			})
		}
		return func(b *topo.Builder) topo.Source[row] {
			return webhook.ReadRows(b, "web", webhook.Listener{Address: address}, format.JSON[row]())
		}
	}}.Run(t)
}

func serving(t *testing.T, add func(*topo.Builder) topo.Source[row]) *topotest.Sim {
	sim := topotest.New(t, topo.Define("test", "", func(b *topo.Builder) { kafka.Write(add(b), "out", format.Avro[row]()) }))
	sim.Drain()
	return sim
}

// exchange runs the topology until a request has its answer.
func exchange(sim *topotest.Sim, send func() answer) answer {
	answered := make(chan answer)
	go func() { answered <- send() }()
	for {
		select {
		case a := <-answered:
			return a
		case <-time.After(time.Millisecond):
			sim.Drain()
		}
	}
}

func TestTheAnswerWaitsForTheCommit(t *testing.T) {
	address := porttest.Free().String()
	sim := serving(t, func(b *topo.Builder) topo.Source[row] {
		return webhook.Read(b, "web", webhook.Listener{Address: address}, format.JSON[row]())
	})
	for _, c := range []struct {
		then         func()
		status, rows int
	}{{sim.Crash, http.StatusServiceUnavailable, 0}, {sim.Commit, http.StatusNoContent, 1}} {
		answered := make(chan answer, 1)
		go func() { answered <- post(t.Context(), address, strings.NewReader("{\n  \"id\": 1\n}"), nil) }()
		for !sim.Step() && len(answered) == 0 {
			time.Sleep(time.Millisecond)
		}
		c.then()
		a := <-answered
		if sim.Drain(); a.status != c.status || len(sim.Records("out")) != c.rows {
			t.Errorf("got %v and %d rows, want %d and %d", a, len(sim.Records("out")), c.status, c.rows)
		}
	}
}

func TestRefusals(t *testing.T) {
	address := porttest.Free().String()
	sim := serving(t, func(b *topo.Builder) topo.Source[row] {
		on := webhook.Listener{Address: strings.TrimPrefix(address, "127.0.0.1"), Token: "secret", MaxBody: 100}
		return webhook.ReadRows(b, "web", on, format.CSV[row]()).Tasks(3)
	})
	const sound = "ID;Text\r\n1;a\r\n2;b"
	header := func(name, value string) func(*http.Request) {
		return func(r *http.Request) { r.Header.Set(name, value) }
	}
	for _, c := range []struct {
		body   string
		change func(*http.Request)
		want   answer
	}{
		{sound, header("Authorization", "Bearer guess"), answer{401, "token"}},
		{sound, func(r *http.Request) { r.Method = http.MethodPut }, answer{405, "POST"}},
		{sound, header("Origin", "https://example.com"), answer{403, "web pages"}},
		{sound, header("Content-Encoding", "gzip"), answer{415, "Content-Encoding"}},
		{sound + strings.Repeat("b", 100), nil, answer{413, "100 bytes"}},
		{sound + strings.Repeat("b", 100), func(r *http.Request) { r.ContentLength = -1 }, answer{413, "100 bytes"}},
		{sound + "\nx;c", nil, answer{400, "line 4"}},
		{"", nil, answer{204, ""}},
		{sound, nil, answer{204, ""}},
	} {
		got := exchange(sim, func() answer {
			return post(t.Context(), address, strings.NewReader(c.body), func(r *http.Request) {
				if r.Header.Set("Authorization", "Bearer secret"); c.change != nil {
					c.change(r)
				}
			})
		})
		if got.status != c.want.status || !strings.Contains(got.text, c.want.text) {
			t.Errorf("got %v, want %v", got, c.want)
		}
	}
	if got := topotest.Read[row](sim, "out"); !slices.Equal(got, []row{{ID: 1, Text: "a"}, {ID: 2, Text: "b"}}) {
		t.Errorf("got %v, want the rows of the last request alone", got)
	}
}

func TestAPortAloneMeansLoopback(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	sim := topotest.New(t, topo.Define("test", "", func(b *topo.Builder) {
		webhook.Read(b, "web", webhook.Listener{Address: strings.TrimPrefix(taken.Addr().String(), "127.0.0.1")}, format.Text())
	}), topotest.MayFail())
	if sim.Drain(); sim.Err() == nil || !strings.Contains(sim.Err().Error(), taken.Addr().String()) {
		t.Errorf("got %v, want a clash on %s", sim.Err(), taken.Addr())
	}
}
