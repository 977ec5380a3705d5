package runner

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gofrs/flock"

	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// claimIdentity locks the first free numbered folder under dir, and returns it and the identity that is kept there.
// So runners on one machine need no settings to tell them apart, and one that restarts gets its own back.
func claimIdentity(dir, topology string, log *slog.Logger) (identity, folder string, release func(), err error) {
	if dir != "" {
		return claimIn(filepath.Join(dir, topology))
	}
	if dir, err = os.UserCacheDir(); err == nil {
		if identity, folder, release, err = claimIn(filepath.Join(dir, "freshet", topology)); err == nil {
			return identity, folder, release, nil
		}
	}
	log.Warn("there is no data folder, so after a crash this runner's tasks wait for its session to time out: set --data-dir", "error", err)
	return newIdentity(), "", func() {}, nil
}

func newIdentity() string {
	name, _ := os.Hostname()
	name, _, _ = strings.Cut(name, ".")
	if name = name[:min(len(name), 32)]; plan.CheckName("host", name) != nil {
		name = "runner"
	}
	return name + "-" + strings.ToLower(rand.Text()[:8])
}

func claimIn(dir string) (identity, folder string, release func(), err error) {
	for i := 0; ; i++ {
		folder = filepath.Join(dir, strconv.Itoa(i))
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return "", "", nil, fmt.Errorf("the data folder: %w", err)
		}
		lock := flock.New(filepath.Join(folder, "lock"))
		if locked, err := lock.TryLock(); err != nil {
			return "", "", nil, fmt.Errorf("the data folder: %w", err)
		} else if !locked {
			continue
		}
		release = func() { _ = lock.Unlock() } // the lock ends with the process anyway
		file := filepath.Join(folder, "identity")
		kept, err := os.ReadFile(file)
		if identity = strings.TrimSpace(string(kept)); errors.Is(err, fs.ErrNotExist) || err == nil && plan.CheckName("runner", identity) != nil {
			identity = newIdentity()
			err = os.WriteFile(file, []byte(identity+"\n"), 0o600)
		}
		if err != nil {
			release()
			return "", "", nil, fmt.Errorf("the data folder: %w", err)
		}
		return identity, folder, release, nil
	}
}
