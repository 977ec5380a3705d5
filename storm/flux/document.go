package flux

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/magiconair/properties"

	"github.com/freshet-stream/freshet/framework/runner"
	"github.com/freshet-stream/freshet/storm/flux/internal/source"
)

const maxDocument = 8 << 20

// A document is a topology's files as they were written, so that mistakes keep their places, and all that reading them asked for.
type document struct {
	File      string            `json:"file"`
	Files     map[string]string `json:"files"`
	Includes  map[string]string `json:"includes,omitempty"` // from includeKey to a key of Files
	Variables map[string]string `json:"variables,omitempty"`
}

func includeKey(from string, include source.Include) string {
	return fmt.Sprintf("%s: %s (resource: %t)", from, include.File, include.Resource)
}

// recorder reads from this machine, and keeps in d what it finds.
func (d *document) recorder(resources string, variable func(string) (string, error)) *source.Reader {
	return &source.Reader{
		Mistakes: new(source.Mistakes),
		Open: func(from string, include source.Include) (name, text string, err error) {
			// Flux looks on the class path or in the working directory.
			beside := filepath.Join(filepath.Dir(from), include.File)
			if include.Resource {
				name = firstPresent(filepath.Join(resources, include.File), beside)
			} else if name = filepath.Clean(include.File); !filepath.IsAbs(name) {
				name = firstPresent(beside, name)
			}
			if text, err = readText(name); err == nil {
				d.Includes[includeKey(from, include)], d.Files[name] = name, text
			}
			return name, text, err
		},
		Variable: func(key string) (string, error) {
			value, err := variable(key)
			if err == nil {
				d.Variables[key] = value
			}
			return value, err
		},
	}
}

// player reads from d alone.
func (d *document) player() *source.Reader {
	absent := errors.New("it is not part of the stored document")
	return &source.Reader{
		Mistakes: new(source.Mistakes),
		Open: func(from string, include source.Include) (string, string, error) {
			if name, ok := d.Includes[includeKey(from, include)]; ok {
				return name, d.Files[name], nil
			}
			return "", "", fmt.Errorf("%s: %w", include.File, absent)
		},
		Variable: func(key string) (string, error) {
			if value, ok := d.Variables[key]; ok {
				return value, nil
			}
			return "", absent
		},
	}
}

// firstPresent returns the first path unless only the second exists.
func firstPresent(first, second string) string {
	if _, err := os.Stat(first); err != nil {
		if _, err := os.Stat(second); err == nil {
			return second
		}
	}
	return first
}

func readText(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, source.MaxBytes+1))
	if err != nil {
		return "", err
	}
	if len(data) > source.MaxBytes {
		return "", fmt.Errorf("%s: a file may have %d KiB", path, source.MaxBytes>>10)
	}
	text, err := source.Text(data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

func (l *Loader) properties() (map[string]string, error) {
	values := map[string]string{}
	if l.Filter != "" {
		text, err := readText(l.Filter)
		if err != nil {
			return nil, err
		}
		loaded, err := (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes([]byte(text))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", l.Filter, err)
		}
		values = loaded.Map()
	}
	for _, pair := range l.Properties {
		key, value, ok := strings.Cut(pair, "=")
		if values[key] = value; !ok {
			return nil, fmt.Errorf("--property %s: write it as key=value", pair)
		}
	}
	return values, nil
}

func (l *Loader) variable(key string, properties map[string]string) (string, error) {
	if value, ok := properties[key]; ok {
		return value, nil
	}
	switch name, fromEnv := strings.CutPrefix(key, "ENV-"); {
	case !fromEnv && len(properties) == 0:
		return "", errors.New("it has no value: give one with --filter or --property, or write $${ for the text itself")
	case !fromEnv:
		return "", errors.New("there is no such property" + runner.Nearest(key, slices.Sorted(maps.Keys(properties))))
	case !l.EnvFilter:
		return "", errors.New("the environment is read only with --env-filter")
	default:
		if value, ok := os.LookupEnv(name); ok {
			return value, nil
		}
		return "", errors.New("there is no such environment variable")
	}
}
