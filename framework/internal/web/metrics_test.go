package web

import (
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
)

const root = "../../../"

func TestMetrics(t *testing.T) {
	s, f := serve(t, Options{Serving: true})
	_, text := ask(t, s, "GET /metrics")
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("promlint: %v %v", problems, err)
	}
	for line, want := range map[string]bool{
		`freshet_task_tuples_in_total{component="price",task="0",topology="orders"} 500`: true,
		`freshet_task_failing{component="price",task="2",topology="orders"} 1`:           true,
		`freshet_topology_state{state="failing",topology="orders"} 1`:                    true,
		`freshet_topology_state{state="running",topology="wide"} 1`:                      true,
		`freshet_runner_kafka_up 1`:                                                      true,
		`task="1"`:                                                                       false, // another runner's
	} {
		if strings.Contains(text, line) != want {
			t.Errorf("has %s: %v, want %v", line, !want, want)
		}
	}
	f.with(func() { f.err = errors.New("no broker") })
	if status, text := ask(t, s, "GET /metrics"); status != 200 || !strings.Contains(text, "freshet_runner_kafka_up 0") {
		t.Errorf("without Kafka: %d\n%s", status, text)
	}
}

func TestMetricsAreThoseThatAreUsedAndDocumented(t *testing.T) {
	s, _ := serve(t, Options{})
	_, text := ask(t, s, "GET /metrics")
	names := regexp.MustCompile(`\b(freshet|process)_[a-z_]+`)
	for _, file := range []string{"deploy/grafana.json", "deploy/alerts.yaml", "docs/monitoring.md"} {
		content, err := os.ReadFile(root + file)
		used := names.FindAllString(string(content), -1)
		if err != nil || len(used) == 0 {
			t.Fatalf("%s names no metric: %v", file, err)
		}
		for _, name := range used {
			if !strings.Contains(text, "# TYPE "+name+" ") {
				t.Errorf("%s uses %s, which does not exist", file, name)
			}
		}
		for _, match := range regexp.MustCompile(`# TYPE (freshet_\w+)`).FindAllStringSubmatch(text, -1) {
			if strings.HasPrefix(file, "docs") && !strings.Contains(string(content), "`"+match[1]+"`") {
				t.Errorf("%s lacks %s", file, match[1])
			}
		}
	}
}

func TestAlertRules(t *testing.T) {
	if out, err := exec.Command(need(t, "promtool"), "test", "rules", root+"deploy/alerts_test.yaml").CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestKubernetesManifest(t *testing.T) {
	if out, err := exec.Command(need(t, "kubernetes-validate"), "--strict", root+"deploy/kubernetes.yaml").CombinedOutput(); err != nil || strings.Contains(string(out), "WARN") {
		t.Errorf("%v\n%s", err, out)
	}
}
