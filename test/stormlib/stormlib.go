// Package stormlib gives tests Storm's own multilang libraries, which are not part of this repository.
package stormlib

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

const version = "2.8.4"

// Need skips a test if err says that it lacks something, or fails it under CI=true.
func Need(t testing.TB, what string, err error) {
	t.Helper()
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatalf("this needs %s: %v", what, err)
	} else if err != nil {
		t.Skipf("this needs %s: %v", what, err)
	}
}

var fetching sync.Mutex

// Fetch returns a folder with one of the libraries in it. Maven fetches the jar into the user's cache.
func Fetch(t testing.TB, program, language, file string) string {
	t.Helper()
	Need(t, program, exec.Command(program, "--version").Run())
	fetching.Lock()
	defer fetching.Unlock()
	cache, err := os.UserCacheDir()
	Need(t, "a cache folder", err)
	cache = filepath.Join(cache, "freshet-tests")
	path := filepath.Join(cache, "multilang-"+language+"-"+version+".jar")
	if _, err := os.Stat(path); err != nil {
		fetch := exec.CommandContext(t.Context(), "mvn", "--quiet", "--batch-mode", "dependency:copy",
			"-Dartifact=org.apache.storm:multilang-"+language+":"+version, "-DoutputDirectory="+cache)
		fetch.Dir = t.TempDir()
		output, err := fetch.CombinedOutput()
		Need(t, fmt.Sprintf("Maven to fetch Storm's %s %s", file, output), err)
	}
	jar, err := zip.OpenReader(path)
	if err != nil {
		t.Fatal(err)
	}
	defer jar.Close()
	dir := t.TempDir()
	text, err := fs.ReadFile(jar, "resources/"+file)
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, file), text, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}
