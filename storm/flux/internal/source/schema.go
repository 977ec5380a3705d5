package source

import (
	"maps"
	"reflect"
	"strings"
)

// Schema is a JSON Schema.
type Schema = map[string]any

var (
	aVariable  = Schema{"$ref": "#/$defs/variable"}
	aReference = Schema{"$ref": "#/$defs/reference"}
)

// Definitions returns the $defs that SchemaOf refers to.
func Definitions() Schema {
	return Schema{
		"variable": Schema{"type": "string", "pattern": `\$\{[^{}]*\}`},
		"reference": Schema{"type": "object", "minProperties": 1, "maxProperties": 1, "additionalProperties": false,
			"properties": Schema{"ref": Schema{"type": "string"}, "reflist": Schema{"type": "array"}}},
	}
}

func anyOf(options ...any) Schema { return Schema{"anyOf": options} }

// SchemaOf describes what a Decoder takes for a type.
func SchemaOf(t reflect.Type, enum string) Schema {
	switch {
	case t == nodeType || t.Kind() == reflect.Interface:
		return Schema{}
	case t.Kind() == reflect.Pointer:
		return SchemaOf(t.Elem(), enum)
	case t.Implements(shortType):
		first := Settings(t)[0]
		return anyOf(SchemaOf(first.Type, first.Tag.Get("enum")), ObjectSchema(t), aReference)
	case t.Kind() == reflect.Struct:
		return ObjectSchema(t)
	case t.Implements(pairsType):
		return Schema{"type": []string{"object", "null"}, "additionalProperties": SchemaOf(t.Elem().Field(1).Type, enum)}
	case t.Kind() == reflect.Map:
		return Schema{"type": []string{"object", "null"}, "additionalProperties": SchemaOf(t.Elem(), enum)}
	case t.Kind() == reflect.Slice:
		return anyOf(Schema{"type": []string{"array", "null"}, "items": SchemaOf(t.Elem(), enum)}, aVariable, aReference)
	case enum != "":
		return anyOf(Schema{"enum": strings.Fields(enum)}, aVariable)
	case t.Kind() == reflect.String:
		return Schema{"type": []string{"string", "number", "boolean"}}
	case t == durationType:
		return anyOf(Schema{"type": "string", "pattern": `^[-+]?([0-9.]+(ns|us|µs|ms|s|m|h))+$`}, Schema{"const": 0}, aVariable)
	case t.Kind() == reflect.Bool:
		return anyOf(Schema{"type": "boolean"}, Schema{"enum": []string{"yes", "no", "on", "off"}}, aVariable)
	case reflect.Zero(t).CanInt():
		return anyOf(Schema{"type": "integer"}, aVariable)
	case reflect.Zero(t).CanFloat():
		return anyOf(Schema{"type": "number"}, aVariable)
	}
	return aReference
}

// ObjectSchema describes a struct that is written as a mapping.
func ObjectSchema(t reflect.Type) Schema {
	properties, required := Schema{}, []string{}
	for _, s := range Settings(t) {
		property := maps.Clone(SchemaOf(s.Type, s.Tag.Get("enum")))
		if doc := s.Tag.Get("doc"); doc != "" {
			property["description"] = doc
		}
		if properties[s.Key] = property; s.Required {
			required = append(required, s.Key)
		}
	}
	return Schema{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
}
