package ops

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/avro"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/store"
	"github.com/freshet-stream/freshet/framework/internal/suggest"
	"github.com/freshet-stream/freshet/partition"
)

// A StateInfo names a state that can be queried. Its Kind reads like "value keyed by string" or "list per task".
type StateInfo struct {
	Component string `json:"component"`
	Name      string `json:"name"`
	Kind      string `json:"kind"`
}

// A StateQuery chooses a page of one state.
type StateQuery struct {
	Component string
	// State may be left out if the component has only one.
	State string
	// Key, as text, or KeyBytes keeps to one key's entries. With neither, all keys are scanned.
	Key      *string
	KeyBytes []byte
	// After is the Next of the page before.
	After string
	Limit int
}

// A StatePage holds committed entries: task by task, and within a task in the order of their keys' bytes.
type StatePage struct {
	StateInfo
	Entries []StateEntry `json:"entries"`
	// Next is set if there may be more.
	Next string `json:"next,omitempty"`
}

// A StateEntry is a value, an entry of a map, or an element of a list.
type StateEntry struct {
	Task int `json:"task"`
	// Key is absent in per-task state. Subkey is the key within a map, or a number that rises along a list.
	// One that JSON cannot show is given as bytes.
	Key         json.RawMessage `json:"key,omitempty"`
	KeyBytes    []byte          `json:"keyBytes,omitempty"`
	Subkey      json.RawMessage `json:"subkey,omitempty"`
	SubkeyBytes []byte          `json:"subkeyBytes,omitempty"`
	Value       json.RawMessage `json:"value,omitempty"`
	// TooLarge is the size of a value that is left out.
	TooLarge int `json:"tooLarge,omitempty"`

	Raw RawEntry `json:"-"`
}

// A RawEntry is an entry as it is stored.
type RawEntry struct {
	Key, Subkey, Value []byte
	Schema             string
}

// Shape splits a Kind into "value", "list" or "map", the type of a map's own keys, and that of the state's, if it is keyed.
func (s StateInfo) Shape() (shape, subkeyType, keyType string) {
	shape, keyType, _ = strings.Cut(strings.TrimSuffix(s.Kind, " per task"), " keyed by ")
	shape, subkeyType, _ = strings.Cut(shape, " from ")
	return shape, subkeyType, keyType
}

func (c *Client) withState(ctx context.Context, topology string) (*watch, error) {
	w, err := c.watch(ctx, topology)
	if err == nil && (w.meta.Plan == nil || w.meta.Reset != nil) {
		err = refuse("topology %s has no state: it has not run, or was reset", topology)
	}
	return w, err
}

// States implements API.
func (c *Client) States(ctx context.Context, topology string) ([]StateInfo, error) {
	w, err := c.withState(ctx, topology)
	all := []StateInfo{}
	for i := 0; err == nil && i < len(w.meta.Plan.Components); i++ {
		var states []StateInfo
		states, err = c.statesOf(ctx, w, w.meta.Plan.Components[i], false)
		all = append(all, states...)
	}
	return all, err
}

// statesOf takes a component's states from the plan. It asks the first task if the plan may lack some, or if told to.
func (c *Client) statesOf(ctx context.Context, w *watch, component *plan.Component, ask bool) (states []StateInfo, err error) {
	add := func(name, kind string) {
		// Those with a '#' are timers, and the bookkeeping of others.
		if !strings.Contains(name, "#") && !slices.ContainsFunc(states, func(s StateInfo) bool { return s.Name == name }) {
			states = append(states, StateInfo{component.Name, name, kind})
		}
	}
	for _, s := range component.States {
		add(s.Name, s.Kind)
	}
	if !ask && len(component.Unrehearsed) == 0 {
		return states, nil
	}
	a, err := c.ask(ctx, w, engine.Question{Component: component.Name})
	if err != nil {
		return nil, err
	}
	for _, t := range a.Tables {
		add(t.Name, t.Kind)
	}
	return states, nil
}

func (c *Client) findState(ctx context.Context, w *watch, q StateQuery) (StateInfo, error) {
	var known []string
	for _, component := range w.meta.Plan.Components {
		if known = append(known, component.Name); slices.Contains(component.Chained, q.Component) {
			return StateInfo{}, notFound("%s is chained, so its state is that of %s, named %[1]s/STATE", q.Component, component.Name)
		}
	}
	component := w.meta.Plan.Component(q.Component)
	if component == nil {
		return StateInfo{}, notFound("topology %s has no component %q%s", w.names.Topology, q.Component, suggest.Nearest(q.Component, known))
	}
	if i := slices.IndexFunc(component.States, func(s plan.State) bool { return s.Name == q.State }); i >= 0 && !strings.Contains(q.State, "#") {
		return StateInfo{component.Name, q.State, component.States[i].Kind}, nil
	}
	states, err := c.statesOf(ctx, w, component, q.State != "")
	known = nil
	for _, s := range states {
		if known = append(known, s.Name); s.Name == q.State || q.State == "" && len(states) == 1 {
			return s, nil
		}
	}
	switch {
	case err != nil:
	case len(states) == 0:
		err = notFound("%s has no state", q.Component)
	case q.State == "":
		err = refuse("%s has several states, so name one: %s", q.Component, strings.Join(known, ", "))
	default:
		err = notFound("%s has no state %q%s", q.Component, q.State, suggest.Nearest(q.State, known))
	}
	return StateInfo{}, err
}

// A cursor is where a page starts.
type cursor struct {
	Deployment string `json:"d"`
	Task       int    `json:"t"`
	From       []byte `json:"f"`
}

// maxKey keeps a question within the size of a record.
const maxKey = 128 << 10

// State implements API.
func (c *Client) State(ctx context.Context, topology string, q StateQuery) (*StatePage, error) {
	if q.Limit < 1 || q.Limit > engine.MaxEntries {
		return nil, refuse("a page has 1 to %d entries", engine.MaxEntries)
	}
	w, err := c.withState(ctx, topology)
	if err != nil {
		return nil, err
	}
	info, err := c.findState(ctx, w, q)
	if err != nil {
		return nil, err
	}
	keys, err := q.keys(info)
	if err != nil {
		return nil, err
	}
	at, tasks := cursor{Deployment: w.meta.Deployment}, w.meta.Plan.Component(info.Component).Tasks
	if q.After != "" {
		text, err := base64.RawURLEncoding.DecodeString(q.After)
		if err != nil || json.Unmarshal(text, &at) != nil || at.Deployment != w.meta.Deployment || at.Task < 0 || at.Task >= tasks {
			return nil, refuse("that is not the end of a page of this state, or the topology has been reset or rescaled since: start again")
		}
	}
	page := &pager{StatePage: StatePage{StateInfo: info, Entries: []StateEntry{}}, decoder: decoder{parsed: map[string]*avro.Schema{}}}
	read := func(question engine.Question) error {
		question.Component, question.Table, question.Limit = info.Component, info.Name, q.Limit-len(page.Entries)
		a, err := c.ask(ctx, w, question)
		if err != nil {
			return err
		}
		return page.take(a, at.Deployment, question.Task)
	}
	for _, key := range keys {
		if task := partition.Of(key, tasks); err == nil && len(page.Entries) == 0 && (q.After == "" || task == at.Task) {
			err = read(engine.Question{Task: task, ByKey: true, Key: key, From: at.From})
		}
	}
	for ; keys == nil && err == nil && page.Next == "" && at.Task < tasks; at.Task, at.From = at.Task+1, nil {
		if page.size >= engine.MaxAnswer || len(page.Entries) == q.Limit {
			page.Next = at.String()
		} else {
			err = read(engine.Question{Task: at.Task, From: at.From})
		}
	}
	return &page.StatePage, err
}

func (c cursor) String() string {
	text, _ := json.Marshal(c) // it cannot fail
	return base64.RawURLEncoding.EncodeToString(text)
}

// keys returns the keys that a query may mean, the likeliest first, or nil for a scan.
func (q StateQuery) keys(info StateInfo) ([][]byte, error) {
	_, _, keyType := info.Shape()
	switch {
	case q.Key == nil && q.KeyBytes == nil:
		return nil, nil
	case keyType == "":
		return nil, refuse("state %s of %s is kept for each task, and has no keys", info.Name, info.Component)
	case len(q.KeyBytes)+len(*cmp.Or(q.Key, new(""))) > maxKey:
		return nil, refuse("a key in a query may have %d KiB", maxKey>>10)
	case q.KeyBytes != nil:
		return [][]byte{q.KeyBytes}, nil
	}
	keys, err := partition.Parse(keyType, *q.Key)
	if err != nil {
		return nil, refuse("%w", err)
	}
	return keys, nil
}

// A pager fills a page from tasks' answers.
type pager struct {
	StatePage
	decoder
	size int
}

func (p *pager) take(a *engine.Answer, deployment string, task int) error {
	if a.Error != "" {
		return errors.New(a.Error)
	}
	// A task that has yet to run since an upgrade may still have what was given up.
	if slices.ContainsFunc(a.Tables, func(t store.TableInfo) bool { return t.Name == p.Name && t.Kind != p.Kind }) {
		return nil
	}
	shape, subkeyType, keyType := p.Shape()
	for _, found := range a.Entries {
		if found.Schema < 0 || found.Schema >= len(a.Schemas) {
			return errors.New("the answer is corrupt")
		}
		e := StateEntry{Task: task, TooLarge: found.TooLarge, Raw: RawEntry{Key: found.Key, Value: found.Value, Schema: a.Schemas[found.Schema]}}
		if shape != "value" {
			e.Raw.Key, e.Raw.Subkey = store.SplitKey(found.Key)
		}
		if keyType != "" {
			e.Key, e.KeyBytes = shown(keyType, e.Raw.Key)
		}
		if shape == "map" {
			e.Subkey, e.SubkeyBytes = shown(subkeyType, e.Raw.Subkey)
		} else if len(e.Raw.Subkey) == 8 {
			e.Subkey = fmt.Append(nil, binary.BigEndian.Uint64(e.Raw.Subkey))
		}
		if e.TooLarge == 0 {
			var err error
			if e.Value, _, err = p.tuple(e.Raw.Schema, e.Raw.Value); err != nil {
				return fmt.Errorf("state %s of %s: %w", p.Name, p.Component, err)
			}
		}
		p.Entries, p.size = append(p.Entries, e), p.size+len(found.Key)+len(found.Value)
	}
	if n := len(a.Entries); a.More && n > 0 {
		p.Next = cursor{deployment, task, append(slices.Clip(a.Entries[n-1].Key), 0)}.String()
	}
	return nil
}

func shown(keyType string, key []byte) (json.RawMessage, []byte) {
	if text := partition.JSON(keyType, key); text != nil {
		return text, nil
	}
	return nil, key
}
