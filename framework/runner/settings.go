package runner

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cast"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"

	"github.com/freshet-stream/freshet/framework/internal/plan"
	"github.com/freshet-stream/freshet/framework/internal/suggest"
)

// settings are the values of the flags that a variable or the settings file can also give.
type settings struct {
	Config
	file, logLevel, logFormat string
	requireBrokers            bool
	pairs                     []string
	security                  securityFlags
	known                     []string
}

func (s *settings) addGlobal(flags *pflag.FlagSet) {
	flags.StringVar(&s.file, "config", "", "a YAML, TOML or JSON `file` of these settings; FRESHET_* variables and flags override it")
	flags.StringSliceVar(&s.Brokers, "brokers", nil, "Kafka's `addresses`; with none, run and serve start an embedded broker, and nothing is kept")
	flags.StringVar(&s.Prefix, "prefix", plan.DefaultPrefix, "what the names of internal topics and groups start with")
	flags.StringVar(&s.SecretsDir, "secrets-dir", "", "a `folder` with a file for each {secret:NAME}")
	flags.StringVar(&s.logLevel, "log-level", "info", "debug, info, warn or error")
	flags.StringVar(&s.logFormat, "log-format", "text", "text or json")
	s.security.add(flags)
}

func (s *settings) addRunner(flags *pflag.FlagSet) {
	flags.BoolVar(&s.requireBrokers, "require-brokers", false, "refuse to run on the embedded broker")
	flags.StringVar(&s.DataDir, "data-dir", "", "the `folder` that keeps this runner's identity, and the state that does not fit in memory (default: under the user's cache folder)")
	flags.Var((*byteSize)(&s.StateMemory), "state-memory", "the memory for state, such as 512MB, past which it goes to disk (default: half of the container's limit)")
	flags.IntVar(&s.Standbys, "standbys", 0, "how many other runners keep a copy of each task's state, ready to take it over")
	flags.StringVar(&s.Compression, "compression", "", "none, snappy, lz4, zstd or gzip (default snappy)")
	flags.IntVar(&s.Executors, "executors", 0, "executors in this runner for each component that does not say (default: by the number of cores)")
	s.Web.addFlags(flags)
}

func (s *settings) addTopology(flags *pflag.FlagSet) {
	flags.StringArrayVar(&s.pairs, "set", nil, "one of the topology's own settings, as `key=value`")
	flags.IntVar(&s.Tasks, "tasks", 0, "the task count of components that do not set one (default: the topology's, or 8)")
}

// learn makes settings of the flags that a command has so far. Those added later are for the command line alone.
func (s *settings) learn(flags *pflag.FlagSet) {
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Name != "set" {
			s.known = append(s.known, f.Name)
			_ = flags.SetAnnotation(f.Name, isSetting, nil) // the flag exists
		}
	})
}

const isSetting = "freshet-setting"

// load gives each setting that has no flag on the command line the value of its FRESHET_ variable, or else the file's.
func (s *settings) load(flags *pflag.FlagSet) error {
	v := viper.New()
	v.SetEnvPrefix("FRESHET")
	v.SetEnvKeyReplacer(strings.NewReplacer("-", "_", ".", "_"))
	v.AutomaticEnv()
	if s.file == "" {
		s.file = v.GetString("config")
	}
	if s.file != "" {
		v.SetConfigFile(s.file)
		if err := v.ReadInConfig(); err != nil {
			return fmt.Errorf("settings file %s: %w", s.file, err)
		}
	}
	errs := s.misspeltVariables()
	for _, key := range slices.Sorted(slices.Values(v.AllKeys())) {
		if !slices.Contains(s.known, key) && !strings.HasPrefix(key, "set.") {
			errs = append(errs, fmt.Errorf("settings file %s: there is no setting %q%s", s.file, key, suggest.Nearest(key, s.known)))
		}
	}
	flags.VisitAll(func(f *pflag.Flag) {
		if _, ok := f.Annotations[isSetting]; ok && !f.Changed && v.IsSet(f.Name) {
			errs = append(errs, assign(flags, f, v.Get(f.Name)))
		}
	})
	s.ambient, s.Settings = &ambient{Viper: v}, map[string]string{}
	s.Brokers = strings.Fields(strings.Join(s.Brokers, " "))
	if s.requireBrokers && len(s.Brokers) == 0 {
		errs = append(errs, errors.New("no brokers are given, and require-brokers is set: pass --brokers or set FRESHET_BROKERS"))
	}
	for _, pair := range s.pairs {
		key, value, ok := strings.Cut(pair, "=")
		if s.Settings[key] = value; !ok {
			errs = append(errs, fmt.Errorf("--set %s: write it as key=value", pair))
		}
	}
	var err error
	s.Security, err = s.security.security(s.keeper())
	return errors.Join(append(errs, err, s.startLog())...)
}

func assign(flags *pflag.FlagSet, f *pflag.Flag, value any) error {
	values, isList := value.([]any)
	if _, takesList := f.Value.(pflag.SliceValue); !isList || !takesList {
		values = []any{value}
	}
	for _, one := range values {
		if text, err := cast.ToStringE(one); err != nil {
			return fmt.Errorf("setting %s takes one %s", f.Name, f.Value.Type())
		} else if flags.Set(f.Name, text) != nil {
			return fmt.Errorf("setting %s: %q is not a valid %s", f.Name, text, f.Value.Type())
		}
	}
	return nil
}

// misspeltVariables reports only near misses, since others have names under FRESHET_ too: Kubernetes gives them to a Service's ports.
func (s *settings) misspeltVariables() (errs []error) {
	for _, pair := range os.Environ() {
		variable, _, _ := strings.Cut(pair, "=")
		rest, ours := strings.CutPrefix(variable, "FRESHET_")
		name := strings.ToLower(strings.ReplaceAll(rest, "_", "-"))
		if !ours || len(name) < 5 || slices.Contains(s.known, name) || strings.HasSuffix(name, "port") || strings.HasPrefix(name, "set-") || strings.HasPrefix(name, "secret-") {
			continue
		}
		if i := slices.IndexFunc(s.known, func(known string) bool { return levenshtein.ComputeDistance(name, known) <= 2 }); i >= 0 {
			errs = append(errs, fmt.Errorf("there is no setting %s; did you mean FRESHET_%s?", variable, strings.ToUpper(strings.ReplaceAll(s.known[i], "-", "_"))))
		}
	}
	return errs
}

func (s *settings) startLog() error {
	var level slog.Level
	if level.UnmarshalText([]byte(s.logLevel)) != nil {
		return fmt.Errorf("log-level %q: use debug, info, warn or error", s.logLevel)
	}
	switch options := (&slog.HandlerOptions{Level: level}); s.logFormat {
	case "text":
		s.Log = slog.New(slog.NewTextHandler(s.terminal, options))
	case "json":
		s.Log, s.terminal.interactive = slog.New(slog.NewJSONHandler(s.terminal, options)), false
	default:
		return fmt.Errorf("log-format %q: use text or json", s.logFormat)
	}
	slog.SetDefault(s.keeper().Logger(s.Log))
	return nil
}

// ambient holds the topology's settings that are not flags: NAME is FRESHET_SET_NAME, or NAME under set in the file.
type ambient struct {
	*viper.Viper
	asked []string
}

func (a *ambient) lookUp(name string) (string, bool) {
	a.asked = append(a.asked, name)
	return a.GetString("set." + name), a.IsSet("set." + name)
}

// unused reports the file's settings that the topology does not have, or that are not single values.
func (a *ambient) unused(flags map[string]string) error {
	if a == nil {
		return nil
	}
	var errs []error
	known := slices.AppendSeq(a.asked, maps.Keys(flags))
	for _, key := range slices.Sorted(slices.Values(a.AllKeys())) {
		name, ok := strings.CutPrefix(key, "set.")
		if _, err := cast.ToStringE(a.Get(key)); ok && err != nil {
			errs = append(errs, fmt.Errorf("settings file %s: %s takes one value", a.ConfigFileUsed(), key))
		} else if ok && !slices.ContainsFunc(known, func(k string) bool { return strings.EqualFold(k, name) }) {
			errs = append(errs, fmt.Errorf("settings file %s: the topology has no setting %q%s", a.ConfigFileUsed(), name, suggest.Nearest(name, known)))
		}
	}
	return errors.Join(errs...)
}

// all returns the file's settings, for a topology whose code is not here to ask for them.
func (a *ambient) all() map[string]string {
	all := map[string]string{}
	for _, key := range a.AllKeys() {
		if name, ok := strings.CutPrefix(key, "set."); ok {
			all[name] = a.GetString(key)
		}
	}
	return all
}
