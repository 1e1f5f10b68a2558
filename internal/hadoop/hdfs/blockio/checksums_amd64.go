package blockio

import "golang.org/x/sys/cpu"

// computeSideBySide computes the usual checksums of data's first chunks, and says of how many. The CPU can work on
// several CRCs at once, which hash/crc32 makes little use of within one short chunk.
func computeSideBySide(checksums, data []byte) (chunks int) {
	const width = 4
	groups := min(len(data)/usualChunkBytes, len(checksums)/checksumBytes) / width
	if groups == 0 || !cpu.X86.HasSSE42 {
		return 0
	}
	castagnoliByFours(&checksums[0], &data[0], groups)
	return groups * width
}

//go:noescape
func castagnoliByFours(checksums, data *byte, groups int)
