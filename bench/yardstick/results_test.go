//go:build linux

package main

import (
	"errors"
	"slices"
	"testing"
)

func TestOnlyTheExactResultPasses(t *testing.T) {
	count := func(word string, n int64) []byte { return longs(text(nil, word), 0, n) }
	var want results
	want.addFinal(longs(text(nil, "to"), 0), 200)
	want.addFinal(longs(text(nil, "be"), 0), 1)
	exact := [][]byte{count("be", 1), count("to", 200)}
	for name, c := range map[string]struct {
		output [][]byte
		passes bool
	}{
		"exact":          {exact, true},
		"rising updates": {append([][]byte{count("to", 199)}, exact...), true},
		"one lost":       {exact[1:], false},
		"one repeated":   {slices.Concat(exact, exact[:1]), false},
		"one for other":  {[][]byte{exact[0], exact[0]}, false},
		"too high":       {slices.Concat(exact, [][]byte{count("to", 201)}), false},
		"unknown word":   {slices.Concat(exact, [][]byte{count("or", 1)}), false},
	} {
		var got results
		var err error
		for _, value := range c.output {
			err = errors.Join(err, got.accept(value, &want))
		}
		if err = errors.Join(err, got.equal(&want)); (err == nil) != c.passes {
			t.Errorf("%s: %v", name, err)
		}
	}
}
