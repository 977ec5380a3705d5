package e2e

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/freshet-stream/freshet/test/stormlib"
)

const yamlExamples = "../../examples/yaml/"

func salesYAML(t *testing.T, output string) []string {
	input, err := filepath.Abs(yamlExamples + "sales.csv")
	must(t, err)
	return []string{yamlExamples + "sales.yaml", "--property", "input=" + input, "--property", "output=" + output}
}

func checkSalesReport(t *testing.T, output string) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(output, "*.csv"))
	must(t, err)
	var got []string
	for _, file := range files {
		text, err := os.ReadFile(file)
		must(t, err)
		got = append(got, strings.Fields(string(text))...)
	}
	if slices.Sort(got); !slices.Equal(slices.Compact(got), []string{
		"2026-03-13T00:00:00Z,2026-03-14T00:00:00Z,Leeds,2,0.3",
		"2026-03-13T00:00:00Z,2026-03-14T00:00:00Z,Zürich,2,15.35",
		"2026-03-14T00:00:00Z,2026-03-15T00:00:00Z,Leeds,3,20.29",
		"2026-03-14T00:00:00Z,2026-03-15T00:00:00Z,Zürich,1,1249.99",
		"window_start,window_end,store,orders,revenue",
	}) || len(got) != 4+len(files) {
		t.Errorf("the report has %q", got)
	}
}

func TestYAMLSales(t *testing.T) {
	t.Parallel()
	output := t.TempDir()
	spawn(t, append([]string{"run"}, salesYAML(t, output)...)...).succeeds()
	checkSalesReport(t, output)
}

func TestYAMLUnderServeDoesOnlyWhatIsAllowed(t *testing.T) {
	c, allowed, other := newCluster(t), t.TempDir(), t.TempDir()
	c.command("serve", "--data-dir", c.dataDir, "--allow-read", yamlExamples, "--allow-write", allowed)
	c.command(append([]string{"submit", "--wait"}, salesYAML(t, other)...)...).fails("sales.yaml:30:13", "--allow-write")
	c.command("submit", yamlExamples+"wordcount.yaml", "--property", "input=x").fails("--allow-command")
	c.command(append([]string{"submit", "--wait"}, salesYAML(t, allowed)...)...).succeeds()
	checkSalesReport(t, allowed)
	if written, err := os.ReadDir(other); err != nil || len(written) > 0 {
		t.Errorf("the refused topology wrote %v, %v", written, err)
	}
}

// countInYAML runs the example, with other commands if there are any, until it has logged every word's count.
func countInYAML(t *testing.T, environment string, command ...string) {
	input, err := filepath.Abs(book)
	must(t, err)
	text, err := os.ReadFile(input)
	must(t, err)
	want := map[string]int{}
	for _, word := range regexp.MustCompile(`[\pL\p{Nd}]+`).FindAllString(strings.ToLower(string(text)), -1) {
		want[word]++
	}
	args := []string{"run", yamlExamples + "wordcount.yaml", "--property", "input=" + input}
	if command != nil {
		example, err := os.ReadFile(args[1])
		must(t, err)
		example = regexp.MustCompile(`python3, (\w+)\.py`).ReplaceAll(example, []byte(strings.Join(command, ", ")+", $1"))
		args[1] = filepath.Join(t.TempDir(), "wordcount.yaml")
		must(t, os.WriteFile(args[1], []byte(strings.Replace(string(example), "config:", "config:\n  topology.environment: "+environment, 1)), 0o600))
		args = append(args, "--resources", "../../storm/multilang/testdata")
	}
	p := spawn(t, args...)
	logged := regexp.MustCompile(`word\W+([\pL\p{Nd}]+)\W+count\W+(\d+)`)
	eventually(t, func() error {
		got := map[string]int{}
		for _, match := range logged.FindAllStringSubmatch(p.stderr(), -1) {
			n, _ := strconv.Atoi(match[2])
			got[match[1]] = max(got[match[1]], n)
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("the counts of %d words differ from the %d wanted", len(got), len(want))
		}
		return nil
	})
	p.stop()
}

func TestYAMLWordCountOnPystorm(t *testing.T) {
	t.Parallel()
	if err := exec.Command("python3", "-c", "import pystorm").Run(); err != nil {
		lacking(t, "this needs python3 with pystorm: %v", err)
	}
	countInYAML(t, "")
}

func TestYAMLWordCountOnStormPy(t *testing.T) {
	t.Parallel()
	countInYAML(t, fmt.Sprintf("{PYTHONPATH: %q}", stormlib.Fetch(t, "python3", "python", "storm.py")), "python3", "stock_parts.py")
}

func TestYAMLWordCountOnStormJS(t *testing.T) {
	t.Parallel()
	countInYAML(t, fmt.Sprintf("{NODE_PATH: %q}", stormlib.Fetch(t, "node", "javascript", "storm.js")), "node", "stock_parts.js")
}
