package runner_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/freshet-stream/freshet/framework/runner"
	"github.com/freshet-stream/freshet/framework/topo"
)

// A urlCatcher takes the page's address from the log.
type urlCatcher chan string

func (c urlCatcher) Write(line []byte) (int, error) {
	if match := regexp.MustCompile(`url=(\S+)`).FindSubmatch(line); match != nil {
		c <- string(match[1])
	}
	return len(line), nil
}

func TestAPoisonTupleIsFoundAndSkippedOverHTTP(t *testing.T) {
	const token, password = "a-token-for-the-tests", "open-sesame"
	t.Setenv("FRESHET_SECRET_WEB", token)
	t.Setenv("FRESHET_SECRET_DB", password)
	topology := topo.Define("shop", "", func(b *topo.Builder) {
		b.Tasks(1)
		login := topo.Setting(b, "login", "")
		items := topo.AddSpout(b, "items", func(t *topo.Task) (topo.SpoutFunc[string], error) {
			sent := topo.TaskValue[bool](t, "sent")
			return func(_ context.Context, out topo.Out[string]) error {
				if !sent.Get() {
					sent.Set(true)
					out.Emit("tea")
					out.Emit("poison")
				}
				return nil
			}, nil
		})
		topo.AddBolt(b, "price", topo.Func(func(_ context.Context, item string, _ topo.Out[string]) error {
			if item == "poison" {
				return topo.Temporary(errors.New("no price for poison, as " + login))
			}
			return nil
		}), topo.Shuffle(items))
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	urls := make(urlCatcher, 1)
	cluster, err := runner.StartLocal(ctx, runner.Config{Web: runner.Web{Address: "127.0.0.1:0", Token: "{secret:web}"}, Log: slog.New(slog.NewTextHandler(urls, nil))})
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Shutdown() //nolint:errcheck // the test is over
	if err := cluster.Submit(ctx, topology, runner.Submission{Paused: true, Settings: map[string]string{"login": "{secret:db}"}}); err != nil {
		t.Fatal(err)
	}
	url := <-urls
	await := func(method, path string, texts ...string) {
		t.Helper()
		for body, found := []byte(nil), false; !found; time.Sleep(50 * time.Millisecond) {
			request, _ := http.NewRequestWithContext(ctx, method, url+path, nil)
			request.Header.Set("Authorization", "Bearer "+token)
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				t.Fatalf("%v; it last said %s, without one of %q", err, body, texts)
			}
			body, _ = io.ReadAll(response.Body)
			if response.Body.Close(); strings.Contains(string(body), password) || strings.Contains(string(body), token) {
				t.Fatalf("%s shows a secret: %s", path, body)
			}
			found = true
			for _, text := range texts {
				found = found && strings.Contains(string(body), text)
			}
		}
	}
	const shop = "api/v1/topologies/shop"
	await("GET", "api/v1/cluster", `"state":"paused"`)
	await("POST", shop+"/resume", "{}")
	await("GET", shop, `"state":"failing"`, `"component":"price"`, "no price for poison")
	await("GET", "readyz", "ok")
	await("GET", "metrics", `freshet_task_failing{component="price",task="0",topology="shop"} 1`, `freshet_task_delay_seconds{component="items"`)
	await("POST", shop+"/skip?component=price&task=0", "no price for poison")
	await("GET", shop+"/letters", `"value":"poison"`)
	await("GET", shop+"/history", "no price for poison")
	await("POST", shop+"/kill", "{}")
	await("GET", "metrics", `freshet_topology_state{state="killed",topology="shop"} 1`)
}

func TestAFailingTaskMakesItsOwnRunnerUnready(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	urls, done := make(urlCatcher, 1), make(chan error)
	go func() {
		config := runner.Config{Web: runner.Web{Address: "127.0.0.1:0"}, Log: slog.New(slog.NewTextHandler(urls, nil))}
		done <- runner.Run(ctx, config, topo.Define("down", "", func(b *topo.Builder) {
			topo.AddSpout(b, "feed", func(*topo.Task) (topo.SpoutFunc[string], error) { return nil, topo.Temporary(errors.New("no feed")) })
		}))
	}()
	defer func() { cancel(); t.Log("the runner ended with:", <-done) }()
	for url, body := <-urls, []byte(nil); !strings.Contains(string(body), "feed task 0 is failing"); time.Sleep(50 * time.Millisecond) {
		response, err := http.Get(url + "readyz")
		if err != nil {
			t.Fatalf("%v; it last said %s", err, body)
		}
		body, _ = io.ReadAll(response.Body)
		response.Body.Close()
	}
}

func TestAnEmptyTokenIsRefused(t *testing.T) {
	t.Setenv("FRESHET_SECRET_WEB", "")
	_, err := runner.StartLocal(t.Context(), runner.Config{Web: runner.Web{Address: "auto", Token: "{secret:web}"}, Log: slog.New(slog.DiscardHandler)})
	if err == nil || !strings.Contains(err.Error(), "its secret is empty") {
		t.Errorf("got %v", err)
	}
}
