package secret

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
)

func TestLogsHaveNoSecrets(t *testing.T) {
	t.Setenv("FRESHET_SECRET_DB_URL", "postgres://app:p%40ssword@db/app")
	var k Keeper
	if got, err := k.Expand("{secret:db-url}?x"); err != nil || got != "postgres://app:p%40ssword@db/app?x" {
		t.Fatalf("got %q, %v", got, err)
	}
	var out strings.Builder
	k.Logger(slog.New(slog.NewJSONHandler(&out, nil))).With("a", "p@ssword").Info("p%40ssword", slog.Group("g", "error", errors.New("no p@ssword")))
	if strings.Contains(out.String(), "ssword") || strings.Count(out.String(), Mask) != 3 {
		t.Error(out.String())
	}
}

func TestInClear(t *testing.T) {
	for setting, want := range map[string][]string{
		"db-password=abc":                   {"abc"},
		"db-password={secret:db}":           nil,
		"url=postgres://app:abc@db/x":       {"abc"},
		"url=postgres://app:{secret:db}@db": nil,
		"dsn=host=db password='a b'":        {"a b"},
		"url=https://example.com:8080/a@b":  nil,
		"tokens=5":                          nil,
	} {
		name, value, _ := strings.Cut(setting, "=")
		if got := InClear(name, value); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", setting, got, want)
		}
	}
}
