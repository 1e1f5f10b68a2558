package format

import "context"

// An Extent is the bytes of a file from one offset on and before another.
type Extent struct{ From, To int64 }

// A Prefetcher is a [Stored] file that may be able to fetch bytes before they are read.
type Prefetcher interface {
	// CanPrefetch is false if Prefetch would do nothing.
	CanPrefetch() bool
	// Prefetch says that some extents will each be read once, in about this order. It never waits. Release must be
	// called once they have been read, or will not be.
	Prefetch(ctx context.Context, extents []Extent) (release func())
}

// FooterGuess is the end of a table's file that probably has its footer. It is shorter in a small file, of which few
// bytes may be wanted.
func FooterGuess(size int64) Extent {
	const least, most, part = 4 << 10, 256 << 10, 256
	return Extent{From: max(size-min(max(size/part, least), most), 0), To: size}
}
