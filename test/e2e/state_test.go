package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestStateOnDiskIsExactAfterAKillALostDiskAndALostRunner(t *testing.T) {
	j := newTally(newCluster(t), 2)
	j.args = append(j.args, "--state-memory=100KB", "--standbys=1")
	keys := make([]string, 10_000)
	for i := range keys {
		keys[i] = fmt.Sprint("key-", i)
	}
	round := func() {
		t.Helper()
		j.send(keys...)
		j.checkExact()
	}
	// copies waits until that many tasks have entries on a disk.
	copies := func(n int) (folders []string) {
		t.Helper()
		eventually(t, func() error {
			folders, _ = filepath.Glob(filepath.Join(j.dataDir, "*", "*", "state", "*.count.*"))
			if len(folders) != n {
				return fmt.Errorf("the local copies are %q, want %d", folders, n)
			}
			return nil
		})
		return folders
	}
	first := j.start()
	round()
	copies(2)
	j.send(keys...)
	first.kill()
	first = j.start()
	round()

	first.kill()
	must(t, os.RemoveAll(copies(2)[0]))
	first = j.start()
	second := j.start()
	j.awaitShared(tally, "count", 2, first, second)
	round()
	copies(4)
	j.send(keys...)
	first.kill()
	round()
}
