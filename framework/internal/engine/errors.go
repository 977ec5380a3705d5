package engine

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// A Remedy says what the engine does about an error.
type Remedy int

// The remedies.
const (
	Retry     Remedy = iota // run the task again from its checkpoint; a finite job gives up in the end
	Wait                    // the same, and never give up
	SetAside                // undo the tuple and dead-letter it
	StopWhole               // stop the topology
)

type marked struct {
	error
	remedy Remedy
}

func (m marked) Unwrap() error { return m.error }

// Mark gives an error a remedy. It keeps nil as nil.
func Mark(err error, remedy Remedy) error {
	if err == nil {
		return nil
	}
	return marked{err, remedy}
}

// RemedyFor returns the outermost remedy that an error was given.
func RemedyFor(err error) Remedy {
	m, _ := errors.AsType[marked](err)
	return m.remedy
}

func fatalf(format string, args ...any) error { return Mark(fmt.Errorf(format, args...), StopWhole) }

func badf(format string, args ...any) error { return Mark(fmt.Errorf(format, args...), SetAside) }

// A Panic is a panic in user code, turned into an error.
type Panic struct {
	Value any
	Stack string
}

func (p *Panic) Error() string { return fmt.Sprintf("panic: %v", p.Value) }

// protect runs user code.
func protect(f func() error) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = &Panic{v, string(debug.Stack())}
		}
	}()
	return f()
}
