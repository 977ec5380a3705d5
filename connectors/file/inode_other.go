//go:build !unix

package file

// inode is the same for all files here, so they are told apart by name and content alone.
func (entry) inode() int64 { return 0 }
