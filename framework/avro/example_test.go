package avro_test

import (
	"fmt"
	"log"

	"github.com/freshet-stream/freshet/framework/avro"
)

// Data that an older version of a type wrote is read under that version's schema.
func ExampleCodec_Reading() {
	type before struct{ Units int32 }
	type after struct {
		Note  string
		Units int64
	}
	old, err := avro.For[before]()
	if err != nil {
		log.Fatal(err)
	}
	data, err := old.Append(nil, &before{Units: 7})
	if err != nil {
		log.Fatal(err)
	}

	var v after
	codec, err := avro.For[after]()
	if err == nil {
		codec, err = codec.Reading(old.Schema())
	}
	if err == nil {
		_, err = codec.Decode(data, &v)
	}
	fmt.Printf("%+v %v\n", v, err)
	// Output: {Note: Units:7} <nil>
}
