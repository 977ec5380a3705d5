package parquet

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/freshet-stream/freshet/connectors/format/internal/fields"
)

// assign stores an assembled value in dst, which is zero. It refuses what dst cannot hold.
func assign(dst reflect.Value, v any) error {
	t, k := dst.Type(), dst.Kind()
	switch {
	case v == nil && (k == reflect.Pointer || k == reflect.Slice || k == reflect.Map || k == reflect.Interface):
		return nil
	case v == nil:
		return errors.New("the value is null, and its field is neither a pointer nor optional")
	case reflect.TypeOf(v).AssignableTo(t):
		dst.Set(reflect.ValueOf(v))
		return nil
	case k == reflect.Pointer:
		dst.Set(reflect.New(t.Elem()))
		return assign(dst.Elem(), v)
	}
	switch v := v.(type) {
	case string:
		return assignText(dst, v)
	case json.Number:
		if k == reflect.String || k == reflect.Struct { // such as a decimal type
			return assignText(dst, string(v))
		}
		if assignNumber(dst, string(v)) {
			return nil
		}
	case int64:
		if dst.CanInt() && !dst.OverflowInt(v) {
			dst.SetInt(v)
			return nil
		}
		if assignNumber(dst, strconv.FormatInt(v, 10)) {
			return nil
		}
	case float64:
		if dst.CanFloat() && !dst.OverflowFloat(v) {
			dst.SetFloat(v)
			return nil
		}
		// pandas stores whole numbers as floats once one of them is missing.
		if assignNumber(dst, strconv.FormatFloat(v, 'f', -1, 64)) {
			return nil
		}
	case bool:
		if k == reflect.Bool {
			dst.SetBool(v)
			return nil
		}
	case []byte:
		return assignText(dst, string(v))
	case []any:
		if k == reflect.Slice {
			return assignList(dst, v)
		}
	case map[string]any:
		if k == reflect.Struct {
			return assignStruct(dst, v)
		}
		if k == reflect.Map && t.Key().Kind() == reflect.String {
			return assignMap(dst, v)
		}
	}
	return fmt.Errorf("%.80s does not fit in %v", fmt.Sprint(v), t)
}

func assignText(dst reflect.Value, s string) error {
	if u, ok := dst.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return u.UnmarshalText([]byte(s))
	}
	switch {
	case dst.Kind() == reflect.String:
		dst.SetString(s)
	case dst.Kind() == reflect.Slice && dst.Type().Elem().Kind() == reflect.Uint8:
		dst.SetBytes([]byte(s))
	default:
		return fmt.Errorf("the text %.80q does not fit in %v", s, dst.Type())
	}
	return nil
}

func assignNumber(dst reflect.Value, s string) bool {
	if whole, fraction, _ := strings.Cut(s, "."); strings.Trim(fraction, "0") == "" {
		s = whole
	}
	switch {
	case dst.CanInt():
		n, err := strconv.ParseInt(s, 10, dst.Type().Bits())
		dst.SetInt(n)
		return err == nil
	case dst.CanUint():
		n, err := strconv.ParseUint(s, 10, dst.Type().Bits())
		dst.SetUint(n)
		return err == nil
	case dst.CanFloat():
		f, err := strconv.ParseFloat(s, dst.Type().Bits())
		dst.SetFloat(f)
		return err == nil
	}
	return false
}

func assignList(dst reflect.Value, list []any) (err error) {
	dst.Grow(len(list))
	dst.SetLen(len(list))
	for i := 0; i < len(list) && err == nil; i++ {
		err = assign(dst.Index(i), list[i])
	}
	return err
}

func assignMap(dst reflect.Value, object map[string]any) error {
	for key, v := range object {
		elem := reflect.New(dst.Type().Elem()).Elem()
		if err := assign(elem, v); err != nil {
			return err
		}
		if dst.IsNil() {
			dst.Set(reflect.MakeMapWithSize(dst.Type(), len(object)))
		}
		dst.SetMapIndex(reflect.ValueOf(key).Convert(dst.Type().Key()), elem)
	}
	return nil
}

func assignStruct(dst reflect.Value, object map[string]any) error {
	columns, err := fields.Of(dst.Type(), "parquet")
	if err != nil {
		return err
	}
	values := make([]any, len(columns))
	for i, c := range columns {
		var exact bool
		if values[i], exact = object[c.Name]; exact {
			continue
		}
		names := slices.Collect(maps.Keys(object))
		at, err := match(columns[i:i+1], names)
		if err != nil {
			return err
		}
		if at[0] >= 0 {
			values[i] = object[names[at[0]]]
		}
	}
	return assignFields(dst, columns, values)
}

func assignFields(dst reflect.Value, columns []fields.Field, values []any) error {
	for i, c := range columns {
		if values[i] == nil && c.Optional {
			continue
		}
		if err := assign(dst.FieldByIndex(c.Index), values[i]); err != nil {
			return fmt.Errorf("column %q: %w", c.Name, err)
		}
	}
	return nil
}

func match(columns []fields.Field, names []string) ([]int, error) {
	at, missing, err := fields.Match(columns, names)
	if missing != nil {
		err = fmt.Errorf("there is no column %q, only %.300q", missing, strings.Join(names, ", "))
	}
	return at, err
}
