//go:build linux

package faults

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The checks know the events and what came out, and use nothing of the engine's.

// A history is what went in and what has come out so far.
type history struct {
	events  []event
	results []result
	letters []string // the causes of dead letters
	dir     string
	rows    func() []int // in PostgreSQL; nil without it
}

var (
	errMissing = errors.New("missing") // which more time may mend
	errWrong   = errors.New("wrong result")
)

func wrong(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errWrong, fmt.Sprintf(format, args...))
}

var workloads = map[string]struct {
	wire  func(*layout)
	check func(*history) error
}{
	"groupings": {wireGroupings, checkGroupings},
	"transfers": {wireTransfers, checkTransfers},
	"time":      {wireTime, checkTime},
	"sinks":     {wireSinks, checkSinks},
	"count":     {wireCount, checkCount},
}

func (h *history) check(names []string) error {
	var errs []error
	var letters []string
	for _, name := range names {
		errs = append(errs, workloads[name].check(h))
	}
	for _, e := range h.events {
		if e.bad() && slices.Contains(names, "transfers") {
			letters = append(letters, fmt.Sprintf("transfer %d is forged", e.N))
		}
	}
	return errors.Join(append(errs, same("dead letter", h.letters, letters))...)
}

// same compares two bags.
func same[T comparable](what string, got, want []T) error {
	left := map[T]int{}
	for _, v := range want {
		left[v]++
	}
	for _, v := range got {
		if n, wanted := left[v]; !wanted {
			return wrong("%s %v should not be there", what, v)
		} else if n == 0 {
			return wrong("%s %v is repeated", what, v)
		}
		left[v]--
	}
	if i := slices.IndexFunc(want, func(v T) bool { return left[v] > 0 }); i >= 0 {
		return fmt.Errorf("%s %v and %d more of %d are %w", what, want[i], len(want)-len(got)-1, len(want), errMissing)
	}
	return nil
}

// of returns the results of some kinds as text.
func (h *history) of(kinds ...string) (texts []string) {
	for _, r := range h.results {
		if slices.Contains(kinds, r.Kind) {
			texts = append(texts, fmt.Sprint(r))
		}
	}
	return texts
}

// receivers returns the tasks that must get an event, or just -1 if any one will do.
func receivers(grouping string, e event) []int {
	switch grouping {
	case "all":
		return []int{0, 1, 2, 3}
	case "global":
		return []int{0}
	case "direct":
		return []int{e.draw(7, tasks)}
	case "forward":
		return []int{e.N % tasks}
	case "custom":
		return customTasks(e)
	}
	return []int{-1}
}

func checkGroupings(h *history) error {
	type receipt struct {
		Grouping    string
		Event, Task int
	}
	type link struct {
		grouping string
		from, to int
	}
	var got, want []receipt
	last, counts, homes := map[link]int{}, map[int]int{}, map[int]int{}
	for _, r := range h.results {
		if !slices.Contains(groupings, r.Kind) {
			continue
		}
		e, l := event{N: r.V[0]}, link{r.Kind, r.V[1], r.V[2]}
		before, begun := last[l]
		home, housed := homes[e.key()]
		switch counts[l.to]++; {
		case l.from != e.N%tasks:
			return wrong("event %d came from task %d", e.N, l.from)
		case begun && before >= e.N:
			return wrong("link %v delivered event %d after event %d", l, e.N, before)
		case r.Kind == "forward" && (begun && e.N != before+tasks || !begun && e.N >= tasks):
			return wrong("link %v lost the event before %d", l, e.N)
		case r.V[3] != counts[l.to]:
			return wrong("task %d numbered its receipt %d as %d", l.to, counts[l.to], r.V[3])
		case r.Kind == "fields" && housed && home != l.to:
			return wrong("key %d reached tasks %d and %d", e.key(), home, l.to)
		case r.Kind == "fields":
			homes[e.key()] = l.to
		}
		if last[l] = e.N; slices.Contains(receivers(r.Kind, e), -1) {
			l.to = -1
		}
		got = append(got, receipt{r.Kind, e.N, l.to})
	}
	var flooded []string
	for _, e := range h.events {
		for _, grouping := range groupings {
			for _, task := range receivers(grouping, e) {
				want = append(want, receipt{grouping, e.N, task})
			}
		}
		if e.Trick == floods {
			flooded = append(flooded, fmt.Sprint(say("flood", e.N%tasks, floodDigest)))
		}
	}
	return errors.Join(same("receipt", got, want), same("digest", h.of("flood"), flooded))
}

var floodDigest = func() (digest int) {
	for i := 1; i <= floodSize; i++ {
		digest = (digest*31 + i) % 1_000_000_007
	}
	return digest
}()

func checkTransfers(h *history) error {
	balances, entries := slices.Repeat([]int{opening}, accounts), make([]int, accounts)
	var orders, judged, debited, credited []int
	for _, r := range h.results {
		sign, ours := map[string]int{"debit": -1, "refusal": 0, "credit": 1}[r.Kind]
		if !ours {
			continue
		}
		e, a := event{N: r.V[0]}, r.V[1]
		if r.Kind != "credit" && (a != e.from() || (r.Kind == "refusal") != (balances[a] < e.sum())) || r.Kind == "credit" && a != e.to() {
			return wrong("%v does not suit a transfer of %d from %d to %d, with a balance of %d", r, e.sum(), e.from(), e.to(), balances[a])
		}
		if balances[a], entries[a] = balances[a]+sign*e.sum(), entries[a]+1; r.V[2] != entries[a] || r.V[3] != balances[a] {
			return wrong("%v should be entry %d of its account, with a balance of %d", r, entries[a], balances[a])
		}
		switch r.Kind {
		case "credit":
			credited = append(credited, e.N)
		case "debit":
			judged, debited = append(judged, e.N), append(debited, e.N)
		default:
			judged = append(judged, e.N)
		}
	}
	for _, e := range h.events {
		if !e.bad() {
			orders = append(orders, e.N)
		}
	}
	if err := errors.Join(same("transfer", judged, orders), same("credit", credited, debited)); err != nil {
		return err
	}
	total := 0
	for _, balance := range balances {
		total += balance
	}
	if total != accounts*opening {
		return wrong("the accounts hold %d, and began with %d", total, accounts*opening)
	}
	return nil
}

// checkTime works out the windows, timers and joins by brute force.
func checkTime(h *history) error {
	var want []string
	expect := func(kind string, v ...int) { want = append(want, fmt.Sprint(say(kind, v...))) }
	events := slices.DeleteFunc(slices.Clone(h.events), func(e event) bool { return e.Trick == closes })
	windows := map[[2]int]int{}
	keys, times := make([]int, len(events)), make([]int, len(events))
	for i, e := range events {
		keys[i], times[i] = e.key(), e.millis()
	}
	for i, e := range events {
		for back := range 3 {
			windows[[2]int{keys[i], times[i]/1000 - back}]++
		}
		followers, matched := 0, false
		for j := max(i-200, 0); j < min(i+200, len(events)); j++ { // ten seconds either way
			after := times[j] - times[i]
			if keys[j] == keys[i] && after > 0 && after < 1000 {
				followers++
			}
			if keys[j] == keys[i] && after >= 0 && after <= 1000 && e.N%2 == 0 && events[j].N%2 == 1 {
				expect("join", e.N, events[j].N)
				matched = true
			}
		}
		if e.N%2 == 0 && !matched {
			expect("join", e.N)
		}
		expect("timer", e.N, followers)
		expect("clock-timer", e.N)
	}
	for w, count := range maps.All(windows) {
		expect("window", w[0], w[1], count)
	}
	return same("result", h.of("window", "timer", "clock-timer", "join"), want)
}

func checkSinks(h *history) error {
	var want, filed []int
	for _, e := range h.events {
		want = append(want, e.N)
	}
	paths, err := filepath.Glob(filepath.Join(h.dir, "files", "[^.]*"))
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return wrong("a published file cannot be read: %v", err)
		}
		for line := range strings.Lines(string(data)) {
			var r row
			if json.Unmarshal([]byte(line), &r) != nil {
				return wrong("%s has the line %q", path, line)
			}
			filed = append(filed, r.N)
		}
	}
	if err = errors.Join(err, same("file row", filed, want)); h.rows != nil {
		err = errors.Join(err, same("table row", h.rows(), want))
	}
	return err
}

func checkCount(h *history) error {
	var got, want []int
	counts := map[int]int{}
	for _, r := range h.results {
		e := event{N: r.V[0]}
		if counts[e.from()]++; r.V[1] != counts[e.from()] {
			return wrong("%v should have the count %d", r, counts[e.from()])
		}
		got = append(got, e.N)
	}
	for _, e := range h.events {
		want = append(want, e.N)
	}
	return same("event", got, want)
}
