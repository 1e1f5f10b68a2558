// Package fetch reads the column chunks of a row group from storage, in few requests and little memory.
//
// Each chunk is a [Range], which its reader takes from front to back. No chunk has a stream of its own, since a
// shuffled feed has thousands of them open. Where a request is slow, [ReadTogether] lets the ranges make
// theirs at the same time.
package fetch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/pool"
)

const (
	// ParallelRequests is how many a row group makes at a time.
	ParallelRequests = 16
	// leastAhead covers the next page's header, which would otherwise take a request of its own.
	leastAhead = 1 << 10
	// Reading through a remote page of up to shortPage bytes is quicker than a request for what follows it.
	shortPage, skimBytes = 256 << 10, 1 << 20
)

// ErrShort says that the bytes which were asked for lie outside the range.
var ErrShort = errors.New("a page goes on past the end of its column")

// A Range is some bytes of a file. It is not safe for concurrent use.
type Range struct {
	ctx  context.Context
	file format.Stored
	// The bytes before next have been fetched. Those from Wanted on are fetched only when they are asked for.
	next, end int64
	Wanted    int64
	// IsEstimate says that Wanted may lie within the last page that is needed.
	IsEstimate bool
	// data is the part of buffer that has not been taken yet.
	buffer, data []byte

	// ahead is how much more is fetched than is asked for, and largest is the most that has been asked for at once.
	ahead, largest int
	// page is the size of the latest page that has been asked for. The largest is often a dictionary.
	page  int
	group *group
}

// NewRange returns a range, which should be closed.
func NewRange(ctx context.Context, file format.Stored, from, to int64) *Range {
	return &Range{ctx: ctx, file: file, next: from, end: to, Wanted: to}
}

// Section returns another range of the same file.
func (r *Range) Section(from, to int64) *Range { return NewRange(r.ctx, r.file, from, to) }

// Offset is that of the next byte to be taken.
func (r *Range) Offset() int64 { return r.next - int64(len(r.data)) }

// Fetched is the offset of the next byte to be fetched.
func (r *Range) Fetched() int64 { return r.next }

// Left is how many bytes have not been taken.
func (r *Range) Left() int64 { return r.end - r.Offset() }

// Peek returns at least size bytes, which are padded, and valid until the next call on a range of the group.
func (r *Range) Peek(size int) ([]byte, error) {
	if size > leastAhead {
		r.page = size
	}
	if size <= len(r.data) {
		return r.data, nil
	}
	if int64(size) > r.Left() {
		return nil, ErrShort
	}
	r.largest = max(r.largest, size)
	if r.group != nil && r.IsEstimate && r.Offset()+int64(size) > r.Wanted {
		r.group.wantNextPages()
	}
	requests := []request{{r, max(size-len(r.data), r.shortfall(size+max(r.ahead, leastAhead)))}}
	if r.group != nil {
		requests = r.group.addTopUps(requests)
	}
	err := serve(requests)
	return r.data, err
}

// shortfall is how many wanted bytes must be fetched for the range to hold a number of them.
func (r *Range) shortfall(size int) int {
	return int(max(min(int64(size-len(r.data)), min(r.Wanted, r.end)-r.next), 0))
}

// PassPage goes past a page that is not wanted, and expects more pages like it.
func (r *Range) PassPage(size int) {
	if r.group == nil && r.file.IsRemote() {
		r.ahead = 0
		if size <= shortPage {
			r.ahead = skimBytes
		}
	}
	r.MoveTo(r.Offset() + int64(size))
}

// MoveTo goes forward to an offset within the range.
func (r *Range) MoveTo(offset int64) {
	distance := offset - r.Offset()
	if offset >= r.next {
		r.Close()
		r.next = offset
		return
	}
	r.data = r.data[distance:]
	if len(r.data) < len(r.buffer)/8 { // the next column can use the buffer while it is still in the cache
		r.reserve(0)
	}
}

// Detach gives away the buffer that holds the next bytes, and moves past them. It returns nil if copying them would
// cost less than copying the bytes after them.
func (r *Range) Detach(size int) (buffer []byte) {
	if size < len(r.buffer)-len(r.buffer)/8 {
		return nil
	}
	buffer, r.buffer, r.data = r.buffer, nil, r.data[size:]
	r.reserve(0)
	return buffer
}

// reserve moves the data to a buffer with room for more, and returns that room.
func (r *Range) reserve(more int) []byte {
	fresh := pool.Get(len(r.data) + more)
	kept := copy(fresh, r.data)
	pool.Put(r.buffer)
	r.buffer, r.data = fresh, fresh[:kept]
	return fresh[kept:]
}

// Close lets go of the bytes that have been fetched.
func (r *Range) Close() {
	pool.Put(r.buffer)
	r.buffer, r.data = nil, nil
}

// IfSmall fetches all of some ranges, if together they are no larger than a limit. It says whether it has.
func IfSmall(ranges []*Range, limit int) (areFetched bool, _ error) {
	var requests []request
	for _, each := range ranges {
		size := each.shortfall(limit + 1)
		limit -= size
		if limit < 0 {
			return false, nil
		}
		requests = append(requests, request{each, size})
	}
	return true, serve(requests)
}

// A group is ranges that are read at about the same pace, by one goroutine.
type group struct{ ranges []*Range }

// ReadTogether makes a group of some ranges, which share the memory for reading ahead.
func ReadTogether(ranges []*Range, ahead int) {
	own, total := &group{ranges}, 1.0
	for _, each := range ranges {
		total += float64(each.Left())
	}
	for _, each := range ranges {
		each.group, each.ahead = own, int(float64(ahead)*float64(each.Left())/total)
	}
}

// wantNextPages is for a range that needs more than was estimated. The others soon will too, and would each wait for a
// request of their own.
func (g *group) wantNextPages() {
	for _, each := range g.ranges {
		if each.IsEstimate {
			each.Wanted = max(each.Wanted, each.Offset()+int64(min(each.page, 2*skimBytes)+leastAhead))
		}
	}
}

// addTopUps adds the ranges that would soon need a request of their own.
func (g *group) addTopUps(requests []request) []request {
	for _, each := range g.ranges {
		page := min(each.largest, 2*skimBytes)
		if size := each.shortfall(page + each.ahead); each != requests[0].Range && size > 0 &&
			len(each.data) < max(page, each.ahead/2) {
			requests = append(requests, request{each, size})
		}
	}
	return requests
}

// A request is for the next bytes of a range.
type request struct {
	*Range
	size int
}

// serve reads near requests from one stream, and the others side by side.
func serve(requests []request) error {
	if len(requests) == 1 {
		return readNear(requests)
	}
	slices.SortFunc(requests, func(a, b request) int { return cmp.Compare(a.next, b.next) })
	var streams errgroup.Group
	streams.SetLimit(ParallelRequests)
	for len(requests) > 0 {
		count := 1
		for count < len(requests) && requests[count].follows(requests[count-1]) {
			count++
		}
		near := requests[:count]
		requests = requests[count:]
		if len(requests) == 0 {
			return cmp.Or(readNear(near), streams.Wait())
		}
		streams.Go(func() error { return readNear(near) })
	}
	return nil
}

// follows says that the gap between two requests is small beside the bytes that they want.
func (r request) follows(before request) bool {
	const leastGap, gapPart = 256, 16
	gap := r.next - before.next - int64(before.size)
	return gap >= 0 && gap <= int64(min(max((before.size+r.size)/gapPart, leastGap), skimBytes))
}

func readNear(requests []request) error {
	first, last := requests[0], requests[len(requests)-1]
	at := first.next
	stream, err := first.file.OpenAt(first.ctx, at, max(last.next+int64(last.size)-at, 1))
	if err != nil {
		return err
	}
	defer stream.Close() //nolint:errcheck // it was only read
	for _, each := range requests {
		if each.next > at {
			if _, err := io.CopyN(io.Discard, stream, each.next-at); err != nil {
				return withoutEOF(err)
			}
		}
		if filled, err := codec.Fill(stream, each.reserve(each.size)); filled < each.size {
			return withoutEOF(err)
		}
		each.data = each.buffer
		each.next += int64(each.size)
		at = each.next
	}
	return nil
}

func withoutEOF(err error) error {
	if err == io.EOF { //nolint:errorlint // a wrapped EOF is a fault of the storage
		return errors.New("the file is shorter than its footer says")
	}
	return err
}
