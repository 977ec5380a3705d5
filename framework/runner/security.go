package runner

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/freshet-stream/freshet/framework/internal/kafka"
	"github.com/freshet-stream/freshet/framework/internal/secret"
)

// Security says how to reach a secured cluster.
type Security struct {
	// TLS is set for an encrypted connection.
	TLS *tls.Config
	// Mechanism is SASL's: PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER.
	Mechanism string
	// Password may be {secret:NAME}.
	User, Password string
	// Token is called for each connection under OAUTHBEARER.
	Token func(context.Context) (string, error)
	// AllowCleartext lets PLAIN and OAUTHBEARER send their secret without TLS.
	AllowCleartext bool
}

func (s Security) resolve(secrets *secret.Keeper) (kafka.Security, error) {
	if m := strings.ToUpper(s.Mechanism); (m == "PLAIN" || m == "OAUTHBEARER") && s.TLS == nil && !s.AllowCleartext {
		return kafka.Security{}, fmt.Errorf("without TLS, %s sends its secret for anyone on the network to read: pass --tls, or --allow-cleartext", m)
	}
	password, err := secrets.Whole(s.Password)
	return kafka.Security{TLS: s.TLS, Mechanism: s.Mechanism, User: s.User, Password: password, Token: s.Token}, err
}

type securityFlags struct {
	Security
	tls                                         bool
	ca, cert, key, serverName                   string
	tokenFile, tokenURL, clientID, clientSecret string
	scopes                                      []string
}

func (f *securityFlags) add(flags *pflag.FlagSet) {
	flags.BoolVar(&f.tls, "tls", false, "connect with TLS; any other tls- setting implies it")
	flags.StringVar(&f.ca, "tls-ca", "", "a PEM `file` of the authorities to trust (default: the system's)")
	flags.StringVar(&f.cert, "tls-cert", "", "a PEM `file` of this client's certificate, for mutual TLS")
	flags.StringVar(&f.key, "tls-key", "", "a PEM `file` of that certificate's key")
	flags.StringVar(&f.serverName, "tls-server-name", "", "the `name` in the brokers' certificates, if it is not their address")
	flags.StringVar(&f.Mechanism, "sasl-mechanism", "", "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER")
	flags.StringVar(&f.User, "sasl-user", "", "the user's `name`")
	flags.StringVar(&f.Password, "sasl-password", "", "the password, best given as {secret:NAME} or in FRESHET_SASL_PASSWORD")
	flags.StringVar(&f.tokenFile, "oauth-token-file", "", "a `file` that holds the bearer token, read for each connection")
	flags.StringVar(&f.tokenURL, "oauth-token-url", "", "the `URL` that gives tokens for client credentials")
	flags.StringVar(&f.clientID, "oauth-client-id", "", "the client's `id` there")
	flags.StringVar(&f.clientSecret, "oauth-client-secret", "", "the client's secret, best given as {secret:NAME}")
	flags.StringSliceVar(&f.scopes, "oauth-scopes", nil, "the `scopes` to ask for")
	flags.BoolVar(&f.AllowCleartext, "allow-cleartext", false, "let passwords and tokens travel without TLS")
}

func (f *securityFlags) security(secrets *secret.Keeper) (s Security, err error) {
	s = f.Security
	if f.tls || f.ca+f.cert+f.key+f.serverName != "" {
		if s.TLS, err = f.tlsConfig(); err != nil {
			return s, err
		}
	}
	s.Token, err = f.tokens(secrets)
	return s, err
}

func (f *securityFlags) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: f.serverName}
	if f.ca != "" {
		pem, err := os.ReadFile(f.ca)
		if err != nil {
			return nil, fmt.Errorf("tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("tls-ca: there is no PEM certificate in %s", f.ca)
		}
	}
	if f.cert == "" && f.key == "" {
		return config, nil
	}
	if f.cert == "" || f.key == "" {
		return nil, errors.New("tls-cert and tls-key go together")
	}
	// The files are read for each connection, so that a renewed certificate needs no restart.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(f.cert, f.key)
		if err != nil {
			return nil, fmt.Errorf("tls-cert and tls-key: %w", err)
		}
		return &pair, nil
	}
	_, err := config.GetClientCertificate(nil)
	return config, err
}

func (f *securityFlags) tokens(secrets *secret.Keeper) (func(context.Context) (string, error), error) {
	switch {
	case f.tokenFile != "" && f.tokenURL != "":
		return nil, errors.New("give oauth-token-file or oauth-token-url, and not both")
	case f.tokenFile != "":
		return func(context.Context) (string, error) {
			text, err := os.ReadFile(f.tokenFile)
			return strings.TrimSpace(string(text)), err
		}, nil
	case f.tokenURL == "":
		return nil, nil
	case !strings.HasPrefix(f.tokenURL, "https://") && !f.AllowCleartext:
		return nil, errors.New("oauth-token-url is not https, so the client's secret could be read on the way: change it, or pass --allow-cleartext")
	}
	clientSecret, err := secrets.Whole(f.clientSecret)
	credentials := clientcredentials.Config{ClientID: f.clientID, ClientSecret: clientSecret, TokenURL: f.tokenURL, Scopes: f.scopes}
	source := credentials.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: 10 * time.Second}))
	return func(context.Context) (string, error) {
		token, err := source.Token()
		if err != nil {
			return "", err
		}
		return token.AccessToken, nil
	}, err
}
