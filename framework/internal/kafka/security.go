package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// Security is how a client proves who it is, and checks the brokers.
type Security struct {
	TLS            *tls.Config
	Mechanism      string
	User, Password string
	Token          func(context.Context) (string, error)
}

func (s Security) options() (options []kgo.Opt, err error) {
	if s.TLS != nil {
		options = append(options, kgo.DialTLSConfig(s.TLS))
	}
	var mechanism sasl.Mechanism
	complete, needs := s.User != "" && s.Password != "", "a user and a password"
	switch strings.ToUpper(s.Mechanism) {
	case "":
		if s.User != "" || s.Password != "" || s.Token != nil {
			return nil, errors.New("credentials are given and no SASL mechanism: set sasl-mechanism")
		}
		return options, nil
	case "PLAIN":
		mechanism = plain.Auth{User: s.User, Pass: s.Password}.AsMechanism()
	case "SCRAM-SHA-256":
		mechanism = scram.Auth{User: s.User, Pass: s.Password}.AsSha256Mechanism()
	case "SCRAM-SHA-512":
		mechanism = scram.Auth{User: s.User, Pass: s.Password}.AsSha512Mechanism()
	case "OAUTHBEARER":
		complete, needs = s.Token != nil, "a token file or a token URL"
		mechanism = oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
			token, err := s.Token(ctx)
			return oauth.Auth{Token: token}, err
		})
	default:
		return nil, fmt.Errorf("SASL mechanism %q: use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER", s.Mechanism)
	}
	if !complete {
		return nil, fmt.Errorf("SASL mechanism %s needs %s", s.Mechanism, needs)
	}
	return append(options, kgo.SASL(mechanism)), nil
}

// Forbidden reports whether an error says that the principal lacks an ACL.
func Forbidden(err error) bool {
	return errors.Is(err, kerr.TopicAuthorizationFailed) || errors.Is(err, kerr.GroupAuthorizationFailed) ||
		errors.Is(err, kerr.TransactionalIDAuthorizationFailed) || errors.Is(err, kerr.ClusterAuthorizationFailed)
}
