package runner

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/freshet-stream/freshet/framework/internal/engine"
	"github.com/freshet-stream/freshet/framework/internal/host"
	"github.com/freshet-stream/freshet/framework/internal/kafka"
	"github.com/freshet-stream/freshet/framework/internal/log"
)

// A DeadLettersError says that a job set some of its input aside.
type DeadLettersError struct {
	Count int64
	// First describes a few of them.
	First []string
	// Where is the topic that holds them all or, with the embedded broker, a file of JSON lines.
	Where string
}

// Error gives the count, where they are, and the first few.
func (e *DeadLettersError) Error() string {
	return fmt.Sprintf("%d of the inputs could not be processed, and were set aside in %s:\n  %s", e.Count, e.Where, strings.Join(e.First, "\n  "))
}

const lettersShown = 5

// savedLetter is a dead letter in a file. A value that is not text is in base64, as Bytes.
type savedLetter struct {
	Component string `json:"component"`
	Origin    string `json:"origin"`
	Cause     string `json:"cause"`
	Key       []byte `json:"key,omitempty"`
	Text      string `json:"text,omitempty"`
	Bytes     []byte `json:"bytes,omitempty"`
}

// reportDeadLetters returns a *DeadLettersError if the run had any. With save, it copies them to a file.
func reportDeadLetters(ctx context.Context, cluster *kafka.Cluster, h *host.Host, save bool) (err error) {
	report := &DeadLettersError{Where: "topic " + h.Names().Dead()}
	for _, s := range h.Board.Statuses() {
		if s.Committed != nil {
			report.Count += s.Committed.Dead
		}
	}
	if report.Count == 0 {
		return nil
	}
	var saved *json.Encoder
	if save {
		file, createErr := os.CreateTemp("", "freshet-"+h.Names().Topology+"-dead-*.jsonl")
		if createErr != nil {
			return errors.Join(report, createErr)
		}
		buffer := bufio.NewWriter(file)
		saved, report.Where = json.NewEncoder(buffer), file.Name()
		defer func() { err = errors.Join(err, buffer.Flush(), file.Close()) }()
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	return errors.Join(report, cluster.Scan(ctx, h.Names().Dead(), func(r *log.Record) bool {
		if generation, err := strconv.Atoi(engine.Header(r, engine.HeaderGeneration)); err != nil || !h.Owns(generation) {
			return true
		}
		letter := savedLetter{Component: engine.Header(r, engine.HeaderComponent), Origin: engine.Header(r, engine.HeaderOrigin),
			Cause: engine.Header(r, engine.HeaderCause), Key: r.Key, Bytes: r.Value}
		if len(report.First) < lettersShown {
			report.First = append(report.First, fmt.Sprintf("%s: %s: %s", letter.Component, letter.Origin, letter.Cause))
		}
		if utf8.Valid(r.Value) {
			letter.Text, letter.Bytes = string(r.Value), nil
		}
		if save {
			return saved.Encode(letter) == nil // the buffer keeps the error
		}
		return len(report.First) < lettersShown
	}))
}
