// Package fields maps the fields of a struct to the columns of a table.
package fields

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
)

// Field is a struct's field as a column.
type Field struct {
	Name     string
	Index    []int
	Type     reflect.Type
	Optional bool // a file need not have the column
}

// Time is the one struct that is a single value everywhere.
var Time = reflect.TypeFor[time.Time]()

// tagOf gives the column name and options of f from the first tag that it has among own, csv, json and avro.
// The name is "" for a field that is left out.
func tagOf(f reflect.StructField, own string) (name string, tagged bool, options []string) {
	if !f.IsExported() && !f.Anonymous {
		return "", false, nil
	}
	for _, k := range []string{own, "csv", "json", "avro"} {
		tag := f.Tag.Get(k)
		if tag == "-" {
			return "", false, nil
		}
		parts := strings.Split(tag, ",")
		if k == own {
			options = parts[1:]
		}
		if parts[0] != "" {
			return parts[0], true, options
		}
	}
	return f.Name, false, options
}

// Of lists the columns of t, with embedded structs flattened. The format's own tag is looked at first.
// The result is shared, so it must not be changed.
func Of(t reflect.Type, own string) ([]Field, error) {
	if all, ok := known.Load(key{t, own}); ok {
		return all.([]Field), nil
	}
	if t.Kind() != reflect.Struct || t == Time {
		return nil, fmt.Errorf("a row must be a struct or a format.Row, not %v", t)
	}
	all := collect(t, own, nil)
	if len(all) == 0 {
		return nil, fmt.Errorf("%v has no exported fields", t)
	}
	for i, f := range all {
		if slices.ContainsFunc(all[:i], func(g Field) bool { return g.Name == f.Name }) {
			return nil, fmt.Errorf("%v has two columns named %q", t, f.Name)
		}
	}
	known.Store(key{t, own}, all)
	return all, nil
}

var known sync.Map // of key to []Field

type key struct {
	t   reflect.Type
	own string
}

func collect(t reflect.Type, own string, parent []int) (all []Field) {
	for f := range t.Fields() {
		name, tagged, options := tagOf(f, own)
		index := slices.Concat(parent, f.Index)
		switch {
		case name == "":
		case f.Anonymous && !tagged && f.Type.Kind() == reflect.Struct && f.Type != Time:
			all = append(all, collect(f.Type, own, index)...)
		case f.IsExported():
			all = append(all, Field{name, index, f.Type, slices.Contains(options, "optional")})
		}
	}
	return all
}

// fold reduces a name to what counts in matching: "Unit Price", "unit_price" and "UnitPrice" are one.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || strings.ContainsRune("_-.\ufeff", r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// Match finds each wanted field among a file's column names, and gives -1 for those that are not there.
// An exact name beats a folded one, and the error is for a tie.
func Match(wanted []Field, names []string) (at []int, missing []string, err error) {
	exact, folded := map[string][]int{}, map[string][]int{}
	for i, name := range names {
		exact[name] = append(exact[name], i)
	}
	for i, name := range names {
		if !slices.ContainsFunc(wanted, func(f Field) bool { return f.Name == name }) {
			folded[fold(name)] = append(folded[fold(name)], i)
		}
	}
	for _, f := range wanted {
		found := exact[f.Name]
		if found == nil {
			found = folded[fold(f.Name)]
		}
		if len(found) > 1 {
			err = fmt.Errorf("columns %d and %d are both named %q", found[0]+1, found[1]+1, f.Name)
		}
		if found == nil {
			found = []int{-1}
			if !f.Optional {
				missing = append(missing, f.Name)
			}
		}
		at = append(at, found[0])
	}
	return at, missing, err
}
