//go:build unix

package file

import "syscall"

// inode identifies a file across renames. The device's number is left out, since it differs between machines.
func (e entry) inode() int64 { return int64(e.Sys().(*syscall.Stat_t).Ino) }
