package format

import (
	"context"
	"errors"
)

// Message is a format with one value per message: a Kafka record, an HTTP body, a line on a socket.
//
// Each call of Decoder or Encoder gives a function for one goroutine's use. A decoder overwrites *v, and may keep
// pointers into data, so the caller must never reuse data. An encoder appends to dst, and after an error
// returns it at its old length.
//
// An error from either function means a bad value, unless it wraps [ErrUnavailable].
type Message[T any] interface {
	Decoder() (func(ctx context.Context, data []byte, v *T) error, error)
	Encoder() (func(ctx context.Context, dst []byte, v *T) ([]byte, error), error)
}

// ErrUnavailable marks a failure that says nothing about the data, such as a schema registry that is down or refuses
// our credentials. The caller tries the same message again later.
var ErrUnavailable = errors.New("temporarily unavailable")
