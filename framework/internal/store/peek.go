package store

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"slices"
)

// TableInfo describes one table.
type TableInfo struct {
	Name, Kind string
	Entries    int
}

// An Entry is a key and its value in Avro.
type Entry struct {
	Key, Value []byte
	Schema     string
}

func byName(a, b TableInfo) int { return cmp.Compare(a.Name, b.Name) }

// Tables lists the tables that are open.
func (s *Store) Tables() (tables []TableInfo) {
	for _, t := range s.tables {
		tables = append(tables, TableInfo{t.describe().name, t.describe().kind, t.Len()})
	}
	slices.SortFunc(tables, byName)
	return tables
}

// Tables lists the copy's tables.
func (c *Copy) Tables() (tables []TableInfo) {
	for name, p := range c.Parts {
		tables = append(tables, TableInfo{name, p.Kind, p.Live})
	}
	slices.SortFunc(tables, byName)
	return tables
}

// StoredSchema is the latest schema of a table that has entries and is yet to be opened, and otherwise empty.
func (s *Store) StoredSchema(name string) string {
	if p := s.stored[name]; p != nil && p.Live > 0 && len(p.Schemas) > 0 {
		return p.Schemas[p.Current].Schema
	}
	return ""
}

// first returns the ids of a scan's first entries in memory. It takes one pass, and leaves no index to keep up.
func first(t keyed, ids iter.Seq[uint32], over scan, limit int) (found []uint32) {
	if id := t.idOf(over.from); limit == 1 && id != absent && t.isLive(id) && bytes.HasPrefix(over.from, over.prefix) {
		return []uint32{id}
	}
	var last []byte
	cut := func() { found = sortedIDs(slices.Values(found), t.keyAt)[:min(limit, len(found))] }
	for id := range ids {
		key := t.keyAt(id)
		if !bytes.HasPrefix(key, over.prefix) || over.before(key, over.from) || last != nil && over.before(last, key) {
			continue
		}
		if found = append(found, id); len(found)/2 > limit {
			cut()
			last = t.keyAt(found[limit-1])
		}
	}
	cut()
	return found
}

func (p *part) entry(key, stored []byte) (Entry, error) {
	schema, value, err := p.split(stored)
	if err != nil {
		return Entry{}, err
	}
	return Entry{bytes.Clone(key), bytes.Clone(value), p.Schemas[schema].Schema}, nil
}

// Peek returns up to limit entries whose keys start with prefix, in order from the key from on. It changes nothing.
func (s *Store) Peek(name string, prefix, from []byte, limit int) ([]Entry, error) {
	over := scan{prefix: prefix, from: from}
	return s.peek(name, over, limit, func(t table) []uint32 { return first(t, t.IDs, over, limit) })
}

// Find is Peek for the one entry with a key. It takes no pass over the table, even if there is none.
func (s *Store) Find(name string, key []byte) ([]Entry, error) {
	entries, err := s.peek(name, scan{prefix: key, from: key}, 1, func(t table) []uint32 {
		if id := t.idOf(key); id != absent && t.isLive(id) {
			return []uint32{id}
		}
		return nil
	})
	return only(key, entries), err
}

// Find is as Store.Find.
func (c *Copy) Find(table string, key []byte) ([]Entry, error) {
	entries, err := c.Peek(table, key, key, 1)
	return only(key, entries), err
}

func only(key []byte, entries []Entry) []Entry {
	return slices.DeleteFunc(entries, func(e Entry) bool { return !bytes.Equal(e.Key, key) })
}

func (s *Store) peek(name string, over scan, limit int, inMemory func(table) []uint32) (entries []Entry, err error) {
	i := slices.IndexFunc(s.tables, func(t table) bool { return t.describe().name == name })
	if i < 0 || limit <= 0 {
		return nil, nil
	}
	defer func() {
		if s.fault != nil {
			_, entries, err = recover(), nil, s.fault
		}
	}()
	t := s.tables[i]
	s.merger(t, t.describe(), over).all(inMemory(t), func(key []byte, id uint32, stored []byte) bool {
		e := Entry{Key: bytes.Clone(key), Schema: t.describe().schema}
		if id == absent {
			e, err = s.copy.Parts[name].entry(key, stored)
		} else {
			e.Value, err = t.appendValue(nil, id)
		}
		entries = append(entries, e)
		return err == nil && len(entries) < limit
	})
	return entries, err
}

func (t *Table[V]) appendValue(dst []byte, id uint32) ([]byte, error) {
	return t.codec.Append(dst, &t.at(id).value)
}

// Peek is as Store.Peek.
func (c *Copy) Peek(table string, prefix, from []byte, limit int) (entries []Entry, err error) {
	p, over := c.Parts[table], scan{prefix: prefix, from: from}
	if p == nil || limit <= 0 {
		return nil, nil
	}
	ids := func(yield func(uint32) bool) { slices.Values(first(p, p.IDs, over, limit))(yield) }
	err = c.each(p, over, ids, func(key, stored []byte) (bool, error) {
		e, err := p.entry(key, stored)
		entries = append(entries, e)
		return len(entries) < limit, err
	})
	return entries, err
}

// Each shows all of a table's entries, in no order. The bytes are good only during the call.
func (c *Copy) Each(table string, see func(key []byte, schema string, value []byte) error) error {
	p := c.Parts[table]
	if p == nil {
		return nil
	}
	return c.each(p, scan{}, p.IDs, func(key, stored []byte) (bool, error) {
		schema, value, err := p.split(stored)
		if err != nil {
			return false, fmt.Errorf("state %q: %w", table, err)
		}
		return true, see(key, p.Schemas[schema].Schema, value)
	})
}

// each goes through the scan on the disk if there is one, and otherwise through the ids.
func (c *Copy) each(p *part, over scan, ids iter.Seq[uint32], see func(key, stored []byte) (more bool, err error)) (err error) {
	show := func(key, stored []byte) (more bool) {
		more, err = see(key, stored)
		return more && err == nil
	}
	if c.disk == nil {
		ids(func(id uint32) bool { return show(p.keyAt(id), p.value(p.at(id))) })
		return err
	}
	if c.tail > 0 {
		if err := c.save(); err != nil {
			return err
		}
	}
	fault := c.walk(p, over.prefix, over.from, false, show)
	return cmp.Or(err, fault)
}
