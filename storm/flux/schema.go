package flux

import (
	"encoding/json"
	"reflect"
	"slices"

	"github.com/freshet-stream/freshet/storm/flux/internal/source"
)

type schema = source.Schema

// Schema returns a JSON Schema of the files that the loader reads, for editors. It knows the properties of each class, and
// lets a className be any other, since an editor may have the schema of another program.
func (l *Loader) Schema() []byte {
	root, definitions := source.ObjectSchema(reflect.TypeFor[fileDef]()), source.Definitions()
	root["$schema"], root["title"], root["$defs"] = "https://json-schema.org/draft/2020-12/schema", "A Freshet topology", definitions
	lists := root["properties"].(schema)
	for r, t := range map[role]reflect.Type{
		spoutRole: reflect.TypeFor[vertexDef](), boltRole: reflect.TypeFor[vertexDef](), componentRole: reflect.TypeFor[componentDef](),
	} {
		key := string(r) + "s"
		lists[key] = schema{"description": lists[key].(schema)["description"], "type": []string{"array", "null"}, "items": l.objectSchema(r, t)}
	}
	share(root, definitions, "format", source.SchemaOf(reflect.TypeFor[formatSettings](), ""))
	text, err := json.MarshalIndent(root, "", " ")
	if err != nil {
		panic(err) // it is maps, lists and strings
	}
	return append(text, '\n')
}

func (l *Loader) objectSchema(r role, t reflect.Type) schema {
	object := source.ObjectSchema(t)
	var names []string
	var rules []any
	for i, c := range l.classes {
		if c.role != r || slices.ContainsFunc(l.classes[:i], func(other Class) bool { return other.name == c.name }) {
			continue
		}
		// A required property may come from constructorArgs or configMethods.
		mapping, keys := source.ObjectSchema(c.settings), []string{}
		delete(mapping, "required")
		for _, s := range source.Settings(c.settings) {
			keys = append(keys, s.Key)
		}
		entry := source.ObjectSchema(reflect.TypeFor[propertyDef]())
		entry["properties"].(schema)["name"] = schema{"enum": keys}
		mapping["type"], mapping["items"] = []string{"object", "array", "null"}, entry
		names, rules = append(names, c.name), append(rules, schema{
			"if":   schema{"properties": schema{"className": schema{"const": c.name}}, "required": []string{"className"}},
			"then": schema{"properties": schema{"properties": mapping, "constructorArgs": schema{"maxItems": len(keys)}}},
		})
	}
	className := object["properties"].(schema)["className"].(schema)
	className["anyOf"], object["allOf"] = []any{schema{"enum": names}, schema{"not": schema{"pattern": `^freshet\.`}}}, rules
	return object
}

// share moves a part that the schema has many times to its definitions.
func share(within any, definitions schema, name string, part schema) {
	var visit func(any)
	visit = func(value any) {
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				visit(item)
			}
		case schema:
			if reflect.DeepEqual(value["anyOf"], part["anyOf"]) {
				delete(value, "anyOf")
				value["$ref"] = "#/$defs/" + name
			}
			for _, item := range value {
				visit(item)
			}
		}
	}
	visit(within)
	definitions[name] = part
}
