package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/freshet-stream/freshet/connectors/format"
)

// Config says where the registry is and how to write to it.
type Config struct {
	URLs           []string    // at least one; they are tried in order
	User, Password string      // for basic authentication
	Token          string      // for bearer authentication
	TLS            *tls.Config // for a private authority or a client certificate

	Subject    string // under which encoders register their schema; decoders need none
	NoRegister bool   // encoders only look their schema up, and wait until someone registers it
}

// maxReferences bounds the schemas that one schema may refer to, directly or not.
const maxReferences = 1000

var errUnknownID = errors.New("the registry has no schema with this id")

type client struct {
	config Config
	sr     *sr.Client
	err    error // of the config
}

func newClient(c Config) *client {
	if len(c.URLs) == 0 { // the library would assume one
		return &client{config: c, err: errors.New("the schema registry's URL is not set")}
	}
	var opts []sr.ClientOpt
	if c.TLS != nil {
		opts = append(opts, sr.DialTLSConfig(c.TLS))
	}
	if c.User != "" {
		opts = append(opts, sr.BasicAuth(c.User, c.Password))
	}
	if c.Token != "" {
		opts = append(opts, sr.BearerToken(c.Token))
	}
	cl, err := sr.NewClient(append(opts, sr.URLs(c.URLs...))...)
	return &client{c, cl, err}
}

func unavailable(err error) error {
	if answer, ok := errors.AsType[*sr.ResponseError](err); ok {
		err = fmt.Errorf("%s answered %d: %.300s", answer.URL, answer.StatusCode, answer.Error())
	}
	return fmt.Errorf("schema registry %w: %w", format.ErrUnavailable, err)
}

// idOf registers or looks up our schema. A refusal is no fault of the value being written, so it is retried too.
func (c *client) idOf(ctx context.Context, s sr.Schema) (id int, err error) {
	if c.config.NoRegister {
		var found sr.SubjectSchema
		found, err = c.sr.LookupSchema(ctx, c.config.Subject, s)
		id = found.ID
	} else {
		id, err = c.sr.RegisterSchema(ctx, c.config.Subject, s, -1, -1)
	}
	if err == nil && id <= 0 {
		err = errors.New("the answer has no schema id")
	}
	if err != nil {
		return 0, unavailable(fmt.Errorf("subject %q: %w", c.config.Subject, err))
	}
	return id, nil
}

// avroSchema fetches a schema, with those that it refers to written into it.
func (c *client) avroSchema(ctx context.Context, id int) (string, error) {
	s, err := c.sr.SchemaByID(ctx, id)
	// A bare 404 comes from a wrong URL or a proxy, and says nothing about the id.
	if answer, ok := errors.AsType[*sr.ResponseError](err); ok && answer.ErrorCode == sr.ErrSchemaNotFound.Code {
		return "", errUnknownID
	}
	switch {
	case err != nil:
		return "", unavailable(err)
	case s.Schema == "":
		return "", unavailable(errors.New("the answer has no schema"))
	case s.Type != sr.TypeAvro:
		return "", fmt.Errorf("it is %v, not Avro", s.Type)
	case len(s.References) == 0:
		return s.Schema, nil
	}
	parsed, err := c.parse(ctx, s, new(avro.SchemaCache), map[sr.SchemaReference]bool{})
	if err != nil {
		return "", err
	}
	return parsed.String(), nil
}

func (c *client) parse(ctx context.Context, s sr.Schema, cache *avro.SchemaCache, seen map[sr.SchemaReference]bool) (*avro.Schema, error) {
	for _, ref := range s.References {
		if seen[ref] {
			continue
		}
		if seen[ref] = true; len(seen) > maxReferences {
			return nil, fmt.Errorf("it refers to more than %d schemas", maxReferences)
		}
		// A version that was deleted softly still describes old messages.
		other, err := c.sr.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), ref.Subject, ref.Version)
		if err != nil {
			return nil, unavailable(err)
		}
		if _, err := c.parse(ctx, other.Schema, cache, seen); err != nil {
			return nil, err
		}
	}
	return cache.Parse(s.Schema)
}
