//go:build linux

// Breadth runs a small job for each feature of Freshet, at one size and at ten times that, each in a process of its own.
// It prints the CPU time of a tuple and the peak memory, and ranks the features by their cost over a plainer job's.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/freshet-stream/freshet/framework/runner"
)

// A feature is one row of the report.
type feature struct {
	name   string
	tuples int64  // the smaller size
	like   string // a plainer job that moves as much data
	run    func(*job)
}

var features = slices.Concat(topoFeatures, flowFeatures, nexmarkFeatures(), connectorFeatures, yamlFeatures, commandFeatures)

var (
	only     = flag.String("only", "", "run the features whose names match this regular `expression`")
	scale    = flag.Float64("scale", 1, "multiplies every size")
	brokers  = flag.String("brokers", "", "a Kafka to use; the default is the embedded broker, whose cost then counts")
	database = flag.String("postgres", os.Getenv("FRESHET_TEST_POSTGRES"), "the `URL` of a database; without one, its features are skipped")
	profile  = flag.String("cpuprofile", "", "write the profile of the last job to this `file`")
	shape    = flag.String("cluster", "", "time nothing, and count the traffic of a cluster of `RUNNERS,COMPONENTS,TASKS`")
)

// The program starts itself again with one of these words first.
const asJob, asRunner = "job", "runner"

func main() {
	if flag.Parse(); *profile != "" {
		*profile = must(filepath.Abs(*profile))
	}
	switch {
	case flag.Arg(0) == asJob:
		runJob(features[must(strconv.Atoi(flag.Arg(1)))], must(strconv.ParseInt(flag.Arg(2), 10, 64)))
	case flag.Arg(0) == asRunner:
		os.Args = os.Args[1:]
		runner.Main(operated)
	case flag.NArg() > 0:
		flag.Usage()
		os.Exit(2)
	case *shape != "":
		countTraffic(*shape)
	case !report():
		os.Exit(1)
	}
}

// must ends a job, whose process is its own, at the first error.
func must[T any](v T, err error) T {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	return v
}

func report() (passed bool) {
	chosen, costs := must(regexp.Compile(*only)), map[string]float64{}
	passed = true
	fmt.Printf("%-26s %9s %10s %10s %6s %6s\n", "feature", "tuples", "ns each", "at 10x", "MB", "at 10x")
	for i, f := range features {
		if !chosen.MatchString(f.name) {
			continue
		}
		tuples := max(int64(float64(f.tuples)**scale), 1)
		small, err := measure(i, tuples)
		var large cost
		if err == nil && small.ns > 0 {
			large, err = measure(i, 10*tuples)
		}
		switch {
		case err != nil:
			passed = false
			fmt.Printf("%-26s failed: %v\n", f.name, err)
		case small.ns == 0:
			fmt.Printf("%-26s skipped\n", f.name)
		default:
			costs[f.name] = large.ns
			fmt.Printf("%-26s %9d %10.0f %10.0f %6d %6d\n", f.name, tuples, small.ns, large.ns, small.mb, large.mb)
		}
	}
	ranked := slices.DeleteFunc(slices.Clone(features), func(f feature) bool { return costs[f.name] == 0 || costs[f.like] == 0 })
	distance := func(f feature) float64 { return costs[f.name] / costs[f.like] }
	slices.SortFunc(ranked, func(a, b feature) int { return cmp.Compare(distance(b), distance(a)) })
	fmt.Println()
	for _, f := range ranked {
		fmt.Printf("%-26s %5.1f times %s\n", f.name, distance(f), f.like)
	}
	return passed
}

// A cost is zero for a job that was skipped.
type cost struct {
	ns float64
	mb int64
}

func measure(feature int, tuples int64) (c cost, err error) {
	cmd := exec.Command(must(os.Executable()), "-brokers", *brokers, "-cpuprofile", *profile, asJob, strconv.Itoa(feature), fmt.Sprint(tuples))
	// Whatever a job leaves, the embedded broker's log included, goes with this folder.
	if cmd.Dir, err = os.MkdirTemp("", "breadth-"); err != nil {
		return c, err
	}
	defer os.RemoveAll(cmd.Dir)
	cmd.Stderr, cmd.Env = os.Stderr, append(os.Environ(), "TMPDIR="+cmd.Dir, "FRESHET_TEST_POSTGRES="+*database)
	output, err := cmd.Output()
	if err == nil {
		_, err = fmt.Sscan(string(output), &c.ns, &c.mb)
	}
	return c, err
}
