package codec

import (
	"strings"

	"github.com/klauspost/compress/zstd"
)

const (
	// StreamHeadBytes is how much of a file [StreamBytes] needs.
	StreamHeadBytes = zstd.HeaderMaxSize
	// LeastStreamBytes is the memory that gzip takes.
	LeastStreamBytes = 256 << 10
	// UsualStreamBytes covers every codec at its default settings.
	UsualStreamBytes = 4 << 20
)

// StreamBytes is about the memory that decompressing a file takes, given its name and its first bytes as stored.
func StreamBytes(name string, head []byte) int {
	var frame zstd.Header
	switch text := string(head); {
	case strings.HasPrefix(text, zstdMagic) && frame.Decode(head) == nil:
		if frame.SingleSegment {
			frame.WindowSize = frame.FrameContentSize
		}
		window := int(min(frame.WindowSize, maxZstdWindow))
		return window + min(window, 1<<20) + 2*LeastStreamBytes
	case strings.HasPrefix(text, lz4Magic) && len(head) > len(lz4Magic)+1:
		block := 1 << (8 + 2*(head[len(lz4Magic)+1]>>4&7))
		return 2*block + LeastStreamBytes
	case strings.HasPrefix(text, "BZh"):
		return UsualStreamBytes
	case familyOf(name) == snappyFamily || familyOf(name) == lz4Family: // Hadoop's chunk, before and after decoding
		return 3 * LeastStreamBytes
	}
	return LeastStreamBytes
}
