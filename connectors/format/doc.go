// Package format turns bytes into typed values and back, for every connector.
//
// A [Message] holds one value: a Kafka record, say. A [Stream] holds many rows: a file, say. [Bytes], [Text], [JSON],
// [CSV] and [Avro] serve as both. Parquet and the schema registry's framing are in subpackages, so that only programs
// that use them link them.
//
// Values are Go types, or [Row] where the columns are known only at run time. A format is immutable and may be shared.
// A mistake in its options or its type comes back when a decoder, encoder, reader or writer is made.
package format
