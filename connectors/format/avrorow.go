package format

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	twmb "github.com/twmb/avro"

	"github.com/freshet-stream/freshet/framework/avro"
)

var avroTypes = map[Type]any{
	String: "string", Int: "long", Float: "double", Bool: "boolean",
	Time: map[string]string{"type": "long", "logicalType": "timestamp-micros"},
}

// Avro allows none of these in a name, and matching ignores them, so a column that is written finds its field again.
var toUnderscores = strings.NewReplacer(" ", "_", "-", "_", ".", "_")

func (l *Layout) avroSchema() (string, error) {
	columns := make([]any, len(l.columns))
	for i, c := range l.columns {
		columns[i] = map[string]any{"name": toUnderscores.Replace(c.Name), "type": []any{"null", avroTypes[c.Type]}, "default": nil}
	}
	text, err := json.Marshal(map[string]any{"type": "record", "name": "Row", "fields": columns})
	return string(text), err
}

// rowCodec reads and writes Rows under schema, or if that is "" under the layout's. The layout may be nil.
func rowCodec(layout *Layout, schema string) (_ *avro.Codec[Row], err error) {
	if schema == "" {
		if layout == nil {
			return nil, errNoSchema
		}
		if schema, err = layout.avroSchema(); err != nil {
			return nil, err
		}
	}
	parsed, err := twmb.Parse(schema)
	if err != nil {
		return nil, err
	}
	root := parsed.Root()
	if root.Type != "record" {
		return nil, errors.New("a row must be an Avro record")
	}
	var names []string
	for _, f := range root.Fields {
		names = append(names, f.Name)
	}
	names = slices.Clip(names)
	fit := func(r Row) (Row, error) { return r, nil }
	if layout != nil {
		if err := layout.match(names); err != nil {
			return nil, err
		}
		fit = layout.Fit
	}
	return avro.Custom(schema, func(dst []byte, v *Row) ([]byte, error) {
		row, err := fit(*v)
		if err != nil {
			return dst, err
		}
		return parsed.AppendEncode(dst, twmb.ArrayRecord(row.Values))
	}, func(src []byte, v *Row) ([]byte, error) {
		var values twmb.ArrayRecord
		rest, err := parsed.Decode(src, &values)
		if err == nil {
			*v, err = fit(Row{names, fromAvro([]any(values)).([]any)})
		}
		return rest, err
	})
}

// fromAvro narrows a decoded value to the types of a Row.
func fromAvro(v any) any {
	switch v := v.(type) {
	case int32:
		return int64(v)
	case float32:
		return float64(v)
	case *big.Rat:
		digits, _ := v.FloatPrec()
		return json.Number(v.FloatString(digits))
	case time.Duration:
		return time.Time{}.Add(v).Format("15:04:05.999999999")
	case [16]byte:
		return fmt.Sprintf("%x-%x-%x-%x-%x", v[:4], v[4:6], v[6:8], v[8:10], v[10:])
	case twmb.Duration:
		return map[string]any{"months": int64(v.Months), "days": int64(v.Days), "milliseconds": int64(v.Milliseconds)}
	case []any:
		for i := range v {
			v[i] = fromAvro(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = fromAvro(v[key])
		}
	}
	return v
}
