package disk

import (
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A shield keeps from Pebble the failed writes that it would end the process for: those to its manifest, to the markers
// that name it, and to the folder. It notes the first in broken, and from then on leaves those files as they are and
// removes no other. So the open database can still be read, and the folder is as a crash would have left it.
type shield struct {
	vfs.FS
	broken *atomic.Pointer[error]
}

// try does nothing once the database is broken.
func (s shield) try(write func() error) {
	if s.broken.Load() == nil {
		if err := write(); err != nil {
			s.broken.Store(&err)
		}
	}
}

func (s shield) Create(path string, category vfs.DiskWriteCategory) (file vfs.File, err error) {
	if name := filepath.Base(path); !strings.HasPrefix(name, "MANIFEST") && !strings.HasPrefix(name, "marker") {
		return s.FS.Create(path, category)
	}
	s.try(func() (err error) {
		file, err = s.FS.Create(path, category)
		return err
	})
	if file == nil {
		return vfs.NewMem().Create("unwritten", category)
	}
	return shieldedFile{file, s}, nil
}

func (s shield) OpenDir(path string) (vfs.File, error) {
	dir, err := s.FS.OpenDir(path)
	if err != nil {
		return nil, err
	}
	return shieldedFile{dir, s}, nil
}

func (s shield) Remove(path string) error {
	if s.broken.Load() != nil {
		return nil
	}
	return s.FS.Remove(path)
}

type shieldedFile struct {
	vfs.File
	shield shield
}

func (f shieldedFile) Write(data []byte) (int, error) {
	f.shield.try(func() error {
		_, err := f.File.Write(data)
		return err
	})
	return len(data), nil
}

func (f shieldedFile) Sync() error {
	f.shield.try(f.File.Sync)
	return nil
}

func (f shieldedFile) Close() error {
	err := f.File.Close()
	f.shield.try(func() error { return err })
	return nil
}
