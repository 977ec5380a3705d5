package avro

import (
	"fmt"

	"github.com/linkedin/goavro/v2"
	twmb "github.com/twmb/avro"
)

// Parse returns the codec of a schema that is known only at run time. Its values
// are goavro's native ones: a record is a map[string]any, an array is a []any,
// and a union is nil or a map from the branch's name to its value.
func Parse(schema string) (_ *Codec[any], err error) {
	defer recoverInto(&err)
	var lib *goavro.Codec
	c, err := Custom(schema,
		func(dst []byte, v *any) (_ []byte, err error) {
			defer recoverInto(&err)
			return lib.BinaryFromNative(dst, *v)
		},
		func(src []byte, v *any) (rest []byte, err error) {
			*v, rest, err = lib.NativeFromBinary(src)
			return rest, err
		})
	if err != nil {
		return nil, err
	}
	if lib, err = goavro.NewCodec(schema); err != nil {
		return nil, fmt.Errorf("avro: invalid schema: %w", err)
	}
	// goavro allocates what a count dictates, nests without bound and aliases
	// bytes, so it is given a checked, private copy of each value.
	c.untrusting = true
	return c.Reading(schema)
}

// Fingerprint returns the CRC-64-AVRO of the schema's parsing canonical form.
// That form leaves out logical types and defaults: schemas that differ only in
// the unit of a timestamp have the same fingerprint.
func Fingerprint(schema string) (uint64, error) {
	s, err := parse(schema)
	if err != nil {
		return 0, err
	}
	h := twmb.NewRabin()
	s.Fingerprint(h)
	return h.Sum64(), nil
}

func parse(schema string) (*twmb.Schema, error) {
	s, err := twmb.Parse(schema)
	if err != nil {
		return nil, fmt.Errorf("avro: invalid schema: %w", err)
	}
	return s, nil
}
