package secret

import (
	"context"
	"fmt"
	"log/slog"
)

// Logger returns a logger like the given one that masks the known secrets.
func (k *Keeper) Logger(log *slog.Logger) *slog.Logger { return slog.New(handler{log.Handler(), k}) }

type handler struct {
	slog.Handler
	keeper *Keeper
}

func (h handler) Handle(ctx context.Context, r slog.Record) error {
	clean := slog.NewRecord(r.Time, r.Level, h.keeper.Redact(r.Message), r.PC)
	for a := range r.Attrs {
		clean.AddAttrs(h.clean(a))
	}
	return h.Handler.Handle(ctx, clean)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.Handler.WithAttrs(h.cleanAll(attrs)), h.keeper}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.Handler.WithGroup(name), h.keeper}
}

func (h handler) cleanAll(attrs []slog.Attr) (clean []slog.Attr) {
	for _, a := range attrs {
		clean = append(clean, h.clean(a))
	}
	return clean
}

func (h handler) clean(a slog.Attr) slog.Attr {
	if a.Value = a.Value.Resolve(); a.Value.Kind() == slog.KindGroup {
		return slog.GroupAttrs(a.Key, h.cleanAll(a.Value.Group())...)
	}
	if text := fmt.Sprintf("%+v", a.Value.Any()); h.keeper.Redact(text) != text {
		return slog.String(a.Key, h.keeper.Redact(text))
	}
	return a
}
