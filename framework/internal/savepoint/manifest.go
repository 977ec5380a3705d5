package savepoint

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// Version is the format of a savepoint: its manifest, the keys of its entries, and its checkpoints.
const Version = 1

// ManifestName is the file that is written last, and so tells a whole savepoint from one that was cut short.
const ManifestName = "manifest.json"

// A Manifest describes a savepoint.
type Manifest struct {
	Version    int        `json:"version"`
	Taken      time.Time  `json:"taken"`
	Generation int        `json:"generation"`
	Plan       *plan.Plan `json:"plan"`
	// Editions ranks the versions that have run, so that older code is still known as such after a restore.
	Editions []string `json:"editions,omitempty"`
	Files    []File   `json:"files"`
}

// A File is an Avro container that holds a task's checkpoint, or else those entries of one of its tables that share a schema.
type File struct {
	Path      string `json:"path"`
	Component string `json:"component"`
	Task      int    `json:"task"`
	Table     string `json:"table,omitempty"`
	Kind      string `json:"kind,omitempty"`
	Records   int64  `json:"records"`
	Bytes     int64  `json:"bytes"`
	SHA256    string `json:"sha256"`
}

// Size adds up the entries of state, and the bytes of all files.
func (m *Manifest) Size() (entries, bytes int64) {
	for _, f := range m.Files {
		if bytes += f.Bytes; f.Table != "" {
			entries += f.Records
		}
	}
	return entries, bytes
}

// A Folder is a savepoint that has been found whole.
type Folder struct {
	Manifest
	dir string
}

// Open reads a savepoint's manifest, and checks every file against it.
func Open(dir string) (*Folder, error) {
	f := &Folder{dir: dir}
	if err := f.verify(); err != nil {
		return nil, fmt.Errorf("savepoint %s: %w", dir, err)
	}
	return f, nil
}

func (f *Folder) verify() error {
	if _, err := os.ReadDir(f.dir); err != nil {
		return err
	}
	text, err := os.ReadFile(filepath.Join(f.dir, ManifestName))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("it has no %s, so it is not a savepoint or was never finished", ManifestName)
	} else if err != nil {
		return err
	}
	// The version is filled in even if other fields have types that are not today's.
	switch err = json.Unmarshal(text, &f.Manifest); {
	case f.Version > Version:
		return fmt.Errorf("it has format version %d, and this runner reads version %d", f.Version, Version)
	case f.Plan != nil && f.Plan.Version > plan.Version:
		return fmt.Errorf("its plan has format version %d, and this runner reads version %d", f.Plan.Version, plan.Version)
	case err != nil:
		return fmt.Errorf("%s is damaged: %w", ManifestName, err)
	case f.Version < 1 || !wellFormed(f.Plan):
		return fmt.Errorf("%s lacks its version or a sound plan", ManifestName)
	}
	listed := map[string]bool{}
	for _, file := range f.Files {
		c := f.Plan.Component(file.Component)
		if c == nil || file.Task < 0 || file.Task >= c.Tasks || !filepath.IsLocal(file.Path) || listed[file.Path] {
			return fmt.Errorf("%s is damaged: its entry for %q fits no task, or is repeated", ManifestName, file.Path)
		}
		listed[file.Path] = true
		if err := f.verifyFile(file); err != nil {
			return err
		}
	}
	return nil
}

// wellFormed checks as much of a plan as making its topics relies on.
func wellFormed(p *plan.Plan) bool {
	if p == nil || len(p.Components) == 0 {
		return false
	}
	for _, c := range p.Components {
		if c == nil || plan.CheckName("", c.Name) != nil || c.Tasks < 1 || c.Tasks > plan.MaxTasks {
			return false
		}
	}
	for _, e := range p.Edges {
		if e == nil || p.Component(e.From) == nil || p.Component(e.To) == nil {
			return false
		}
	}
	return true
}

func (f *Folder) verifyFile(file File) error {
	in, err := os.Open(filepath.Join(f.dir, file.Path))
	if err != nil {
		return err
	}
	defer in.Close()
	sum := sha256.New()
	size, err := io.Copy(sum, in)
	switch {
	case err != nil:
		return err
	case size != file.Bytes:
		return fmt.Errorf("%s has %d bytes, and was written with %d", file.Path, size, file.Bytes)
	case fmt.Sprintf("%x", sum.Sum(nil)) != file.SHA256:
		return fmt.Errorf("%s has changed since it was written: its checksum differs", file.Path)
	}
	return nil
}
