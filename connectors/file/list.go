package file

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// An entry is a regular file as it was when it was listed.
type entry struct {
	path string
	fs.FileInfo
}

func checkPattern(pattern string) error {
	switch {
	case pattern == "":
		return errors.New("the path is empty")
	case strings.Contains(pattern, "**"):
		return fmt.Errorf("%s: ** is not supported; name a folder to read all that is below it", pattern)
	}
	return nil
}

// list returns the files that a path, glob or folder stands for, in the order of their names.
func list(pattern string) ([]entry, error) {
	paths := []string{pattern}
	// A name that exists is itself, though it may look like a glob.
	if _, err := os.Stat(pattern); err != nil {
		if !strings.ContainsAny(pattern, "*?[") {
			return nil, err
		}
		if paths, err = filepath.Glob(pattern); err != nil {
			return nil, fmt.Errorf("%s: %w", pattern, err)
		}
		if !strings.HasPrefix(filepath.Base(pattern), ".") {
			paths = slices.DeleteFunc(paths, func(path string) bool { return filepath.Base(path)[0] == '.' })
		}
	}
	var found []entry
	// Links are followed last, and not to what is listed anyway, so that one such as current.log repeats no rows.
	var links []string
	met, following := map[int64][]fs.FileInfo{}, false
	for len(paths)+len(links) > 0 {
		stat := os.Lstat
		if len(paths) == 0 {
			paths, links, stat, following = links[:1:1], links[1:], os.Stat, true
		}
		path := paths[0]
		paths = paths[1:]
		info, err := stat(path)
		if err == nil {
			inode := entry{path, info}.inode()
			if following && slices.ContainsFunc(met[inode], func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
				continue
			}
			if !following || info.IsDir() {
				met[inode] = append(met[inode], info)
			}
		}
		var children []fs.DirEntry
		switch {
		case err != nil:
		case info.Mode()&fs.ModeSymlink != 0:
			links = append(links, path)
		case info.Mode().IsRegular():
			found = append(found, entry{path, info})
		case info.IsDir():
			children, err = os.ReadDir(path)
		case path == pattern:
			err = fmt.Errorf("%s is a pipe or a device, which cannot be read again after a crash: save it to a file, or use console.Read", path)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, child := range children {
			// Writers keep unfinished files and their own notes under such names.
			if name := child.Name(); name[0] != '.' && name[0] != '_' {
				paths = append(paths, filepath.Join(path, name))
			}
		}
	}
	slices.SortFunc(found, func(a, b entry) int { return strings.Compare(a.path, b.path) })
	return found, nil
}
