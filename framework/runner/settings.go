package runner

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cast"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"

	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/suggest"
)

func addSettingFlags(flags *pflag.FlagSet) {
	flags.String("config", "", "a YAML, TOML or JSON `file` of these settings; FRESHET_* variables and flags override it")
	flags.StringSlice("brokers", nil, "Kafka's `addresses`; with none, an embedded broker runs and nothing is kept")
	flags.Bool("require-brokers", false, "refuse to run on the embedded broker")
	flags.StringArray("set", nil, "one of the topology's own settings, as `key=value`")
	flags.String("data-dir", "", "the `folder` that keeps this runner's identity (default: under the user's cache folder)")
	flags.String("prefix", plan.DefaultPrefix, "what the names of internal topics and groups start with")
	flags.String("compression", "", "none, snappy, lz4, zstd or gzip (default snappy)")
	flags.Int("tasks", 0, "the task count of components that do not set one (default: the topology's, or 8)")
	flags.Int("executors", 0, "executors in this runner for each component that does not say (default: by the number of cores)")
	flags.String("log-level", "info", "debug, info, warn or error")
}

// loadConfig takes each setting from its flag, else its FRESHET_ variable, else the file.
// A topology's setting NAME is FRESHET_SET_NAME, and NAME under set in the file.
func loadConfig(flags *pflag.FlagSet) (Config, error) {
	v := viper.New()
	v.SetEnvPrefix("FRESHET")
	v.SetEnvKeyReplacer(strings.NewReplacer("-", "_", ".", "_"))
	v.AutomaticEnv()
	var known []string
	var errs []error
	flags.VisitAll(func(f *pflag.Flag) {
		if known = append(known, f.Name); f.Name != "set" {
			errs = append(errs, v.BindPFlag(f.Name, f))
		}
	})
	if file := v.GetString("config"); file != "" {
		v.SetConfigFile(file)
		if err := v.ReadInConfig(); err != nil {
			return Config{}, fmt.Errorf("settings file %s: %w", file, err)
		}
	}
	for _, key := range v.AllKeys() {
		if !slices.Contains(known, key) && !strings.HasPrefix(key, "set.") {
			errs = append(errs, fmt.Errorf("there is no setting %q%s", key, suggest.Nearest(key, known)))
		}
	}
	config := Config{
		DataDir: v.GetString("data-dir"), Prefix: v.GetString("prefix"), Compression: v.GetString("compression"),
		Tasks: typed(v, "tasks", cast.ToIntE, &errs), Executors: typed(v, "executors", cast.ToIntE, &errs),
		Again: typed(v, "again", cast.ToBoolE, &errs), Settings: map[string]string{},
		lookup: func(name string) (string, bool) { return v.GetString("set." + name), v.IsSet("set." + name) },
	}
	for _, list := range v.GetStringSlice("brokers") {
		config.Brokers = append(config.Brokers, strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })...)
	}
	if typed(v, "require-brokers", cast.ToBoolE, &errs) && len(config.Brokers) == 0 {
		errs = append(errs, errors.New("no brokers are given, and require-brokers is set: pass --brokers or set FRESHET_BROKERS"))
	}
	pairs, err := flags.GetStringArray("set")
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if config.Settings[key] = value; !ok {
			errs = append(errs, fmt.Errorf("--set %s: write it as key=value", pair))
		}
	}
	var level slog.Level
	if level.UnmarshalText([]byte(v.GetString("log-level"))) != nil {
		errs = append(errs, fmt.Errorf("log-level %q: use debug, info, warn or error", v.GetString("log-level")))
	}
	config.Log = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	return config, errors.Join(append(errs, err)...)
}

func typed[T any](v *viper.Viper, key string, convert func(any) (T, error), errs *[]error) T {
	value, err := convert(v.Get(key))
	if err != nil {
		*errs = append(*errs, fmt.Errorf("setting %s: %q is not a valid %T", key, v.GetString(key), value))
	}
	return value
}
