package storage

import "context"

// Name is the file's path.
func (f *File) Name() string { return f.name }

// Pin is the version that the file was asked for.
func (f *File) Pin() Pin { return f.pin }

// Accepts says that a read of a closed file with this version would not fail as changed.
func (p Pin) Accepts(found Version) bool { return p.check(Section{Version: found}, 0) == nil }

// fileTraits are what a file's sections have shown of it.
type fileTraits struct {
	isBeingWritten bool
	localBytes     func(from, to int64) int64
}

func (t *fileTraits) note(opened Section) {
	t.isBeingWritten = t.isBeingWritten || opened.IsBeingWritten
	t.localBytes = opened.LocalBytes
}

// IsBeingWritten says that a read has found the file open for writing, so its version does not fix its content.
func (f *File) IsBeingWritten() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.traits.isBeingWritten
}

// LocalBytes says how much of a range that has been read is stored by a server on this node.
func (f *File) LocalBytes(from, to int64) int64 {
	f.mu.Lock()
	count := f.traits.localBytes
	f.mu.Unlock()
	if count == nil {
		return 0
	}
	return count(from, to)
}

// A Block is a range of a file, and the nodes that each have all of it.
type Block struct {
	Offset, Size int64
	// Hosts has both the name and the address of each node.
	Hosts []string
}

// A BlockLocator is a [FileSystem] that stores its files on the nodes of a cluster.
type BlockLocator interface {
	// LocateBlocks returns a file's blocks in order. It takes one call to the server.
	LocateBlocks(ctx context.Context, name string) ([]Block, error)
}

// LocateBlocks says where a file is stored. It returns none, and makes no request, unless the file is on HDFS.
func (s *Store) LocateBlocks(ctx context.Context, name string) (blocks []Block, _ error) {
	err := s.Do(ctx, "locate", name, func(system Backend, inner string) (err error) {
		tree, _ := system.(Tree)
		if locator, hasBlocks := tree.FileSystem.(BlockLocator); hasBlocks {
			blocks, err = locator.LocateBlocks(ctx, inner)
		}
		return err
	})
	return blocks, err
}

// IsOnHadoop says that a path is on HDFS, or in a mount table, which mostly leads there.
func IsOnHadoop(name string) bool {
	scheme := Parse(name).Scheme
	return scheme == "hdfs" || scheme == "viewfs"
}
