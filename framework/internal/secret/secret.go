// Package secret resolves references to the secrets that a runner holds, and keeps their values out of what it says.
package secret

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// Mask stands where a secret was.
const Mask = "[secret]"

// shortest is the least length of a secret that is looked for in text. Masking a shorter one would garble everything.
const shortest = 4

// A Keeper knows the secrets that its runner has used. Any goroutine may use it.
type Keeper struct {
	// Dir holds a file for each secret, as Docker and Kubernetes mount them. FRESHET_SECRET_ variables come first.
	Dir string

	mu       sync.Mutex
	known    []string
	replacer atomic.Pointer[strings.Replacer]
}

var (
	reference = regexp.MustCompile(`\{secret:([^{}]*)\}`)
	legalName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)
)

// Expand replaces each {secret:NAME} in a value.
func (k *Keeper) Expand(value string) (string, error) {
	var errs []error
	expanded := reference.ReplaceAllStringFunc(value, func(ref string) string {
		held, err := k.lookUp(reference.FindStringSubmatch(ref)[1])
		errs = append(errs, err)
		k.Hide(held)
		return held
	})
	return expanded, errors.Join(errs...)
}

// Placehold is Expand for a process that holds no secrets, and only checks a topology.
func Placehold(value string) (string, error) { return reference.ReplaceAllString(value, "secret"), nil }

// Refers reports whether a value has a reference in it.
func Refers(value string) bool { return reference.MatchString(value) }

func (k *Keeper) lookUp(name string) (string, error) {
	if !legalName.MatchString(name) {
		return "", fmt.Errorf("secret name %q: use ASCII letters, digits, '.', '-' or '_'", name)
	}
	variable := "FRESHET_SECRET_" + strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(name))
	if value, ok := os.LookupEnv(variable); ok {
		return value, nil
	}
	if k.Dir != "" {
		if text, err := os.ReadFile(filepath.Join(k.Dir, name)); !errors.Is(err, fs.ErrNotExist) {
			return strings.TrimRight(string(text), "\r\n"), err
		}
	}
	return "", fmt.Errorf("this runner holds no secret %q: set %s, or put a file of that name in its secrets-dir", name, variable)
}

// Hide has Redact mask a value from now on, and any password inside it.
func (k *Keeper) Hide(value string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	before := len(k.known)
	for _, v := range append(passwords(value), value) {
		quoted := strconv.Quote(v)
		for _, form := range []string{v, quoted[1 : len(quoted)-1], url.QueryEscape(v), url.PathEscape(v)} {
			if len(v) >= shortest && !slices.Contains(k.known, form) {
				k.known = append(k.known, form)
			}
		}
	}
	if len(k.known) == before {
		return
	}
	slices.SortFunc(k.known, func(a, b string) int { return cmp.Compare(len(b), len(a)) }) // one may begin another
	var pairs []string
	for _, form := range k.known {
		pairs = append(pairs, form, Mask)
	}
	k.replacer.Store(strings.NewReplacer(pairs...))
}

// Redact masks the known secrets in a text.
func (k *Keeper) Redact(text string) string {
	if r := k.replacer.Load(); r != nil {
		return r.Replace(text)
	}
	return text
}

// RedactError returns an error like err whose text has no secret in it.
func (k *Keeper) RedactError(err error) error {
	if err == nil || k.Redact(err.Error()) == err.Error() {
		return err
	}
	return redacted{err, k.Redact(err.Error())}
}

type redacted struct {
	cause error
	text  string
}

func (r redacted) Error() string { return r.text }

func (r redacted) Unwrap() error { return r.cause }

const secretWords = `password|passwd|pwd|secret|token|credentials?|(?:api|access|private|secret)[-_.]?key`

var (
	secretName = regexp.MustCompile(`(?i)(?:` + secretWords + `)$`)
	inURL      = regexp.MustCompile(`://[^/\s:@]*:([^/\s]+)@`)
	inPairs    = regexp.MustCompile(`(?i)(?:` + secretWords + `)=('[^']*'|[^\s&;]+)`)
)

// passwords finds those inside a URL or a connection string.
func passwords(value string) (found []string) {
	for _, match := range slices.Concat(inURL.FindAllStringSubmatch(value, -1), inPairs.FindAllStringSubmatch(value, -1)) {
		found = append(found, strings.Trim(match[1], "'"))
		if plain, err := url.PathUnescape(match[1]); err == nil && plain != match[1] {
			found = append(found, plain)
		}
	}
	return found
}

// InClear returns what looks like a secret in a setting, going by its name and its form, and is not a reference.
func InClear(name, value string) []string {
	found := passwords(reference.ReplaceAllString(value, "{secret}"))
	if secretName.MatchString(name) && value != "" && !Refers(value) {
		found = append(found, value)
	}
	return slices.DeleteFunc(found, func(v string) bool { return strings.Contains(v, "{secret}") })
}

// Setting is Expand for a setting, which may also hold a secret in clear.
func (k *Keeper) Setting(name, value string) (string, error) {
	for _, found := range InClear(name, value) {
		k.Hide(found)
	}
	expanded, err := k.Expand(value)
	if err != nil {
		err = fmt.Errorf("setting %s: %w", name, err)
	}
	return expanded, err
}

// Whole is Expand for a value that is a secret, however it is given.
func (k *Keeper) Whole(value string) (string, error) {
	expanded, err := k.Expand(value)
	k.Hide(expanded)
	return expanded, err
}
