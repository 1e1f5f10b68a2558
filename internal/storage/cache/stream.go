package cache

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"slices"
	"sync"

	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// worthyBytes is the shortest cached run for which a read from storage is ended, only to be begun again after it.
	worthyBytes = 1 << 20
	// lookAgainBytes is how far storage is read before the index is asked again, since another reader may be ahead.
	lookAgainBytes = 4 << 20
)

var sectorBuffers = sync.Pool{New: func() any { return new([sectorBytes]byte) }}

// A stream reads a file from the cache where it can, and from storage in between.
type stream struct {
	ctx  context.Context
	view *View
	file *storage.File
	// usesCache is false in a stream that only counts.
	usesCache, adds bool
	digest          digest

	// wantedEnd is where the caller will probably stop, or 0 for the file's end.
	offset, wantedEnd int64
	// source is nil unless storage is being read. It is left at sourceEnd, unless that is 0.
	source    io.ReadCloser
	sourceEnd int64
	ended     error

	// found has the extents that are known to overlap the range from lookedAt to lookedTo, by their offsets.
	found              []foundExtent
	lookedAt, lookedTo int64
	// rest is what the caller has yet to take of a sector, which is in the buffer sector.
	rest   []byte
	sector *[sectorBytes]byte
}

type foundExtent struct {
	extent
	log *log
}

func (s *stream) size() int64 { return s.file.Pin().Size }

// open always asks storage about the file, unless that has been done lately. So it fails where a plain read would.
func (s *stream) open(expected int64) error {
	if !s.usesCache {
		return s.openSource(expected)
	}
	if 0 < expected && expected < s.size()-s.offset {
		s.wantedEnd = s.offset + expected
	}
	s.lookUp()
	if s.cached() != nil {
		if s.view.versions.isCurrent(s.ctx, s.file, s.digest) {
			return nil
		}
		s.usesCache = false
		return s.openSource(expected)
	}
	if err := s.openGap(expected); err != nil {
		return err
	}
	if s.usesCache {
		s.view.versions.noteOpened(s.file, s.digest)
	}
	return nil
}

func (s *stream) openSource(expected int64) (err error) {
	s.source, err = s.file.OpenAt(s.ctx, s.offset, expected)
	s.usesCache = s.usesCache && !s.file.IsBeingWritten()
	return err
}

// openGap asks storage for the bytes up to the next run that is worth taking from the cache.
func (s *stream) openGap(expected int64) error {
	s.sourceEnd = s.nextRun()
	if gap := s.sourceEnd - s.offset; gap > 0 && (expected == 0 || gap < expected) {
		expected = gap
	}
	return s.openSource(expected)
}

// expected is how much more the caller will probably take, or 0 for all.
func (s *stream) expected() int64 {
	switch {
	case s.wantedEnd == 0:
		return 0
	case s.offset < s.wantedEnd:
		return s.wantedEnd - s.offset
	}
	return storage.FirstExtraRange
}

// lookUp finds the extents from the offset on, in this cache and, unless that has them all, in its siblings.
func (s *stream) lookUp() {
	s.found, s.lookedAt, s.lookedTo = s.found[:0], s.offset, min(regionEnd(s.offset), s.size())
	if s.wantedEnd > 0 {
		s.lookedTo = min(s.lookedTo, s.offset+s.expected()+worthyBytes)
	}
	name := s.view.dataset.name
	s.note(s.view.cache.find(name, s.digest, s.offset, s.lookedTo))
	for _, each := range s.view.linkedSiblings() {
		if each != nil && runEnd(s.found, s.offset) < s.lookedTo {
			s.note(each.find(name, s.digest, s.offset, s.lookedTo))
		}
	}
}

func (s *stream) note(in *log, extents []extent) {
	for _, each := range extents {
		s.found = append(s.found, foundExtent{each, in})
	}
	slices.SortStableFunc(s.found, func(a, b foundExtent) int { return cmp.Compare(a.Offset, b.Offset) })
	if len(extents) == maxFound { // there may be more
		s.lookedTo = max(min(s.lookedTo, extents[maxFound-1].end()), s.offset+1)
	}
}

// runEnd returns the first offset from this one on that no extent has.
func runEnd(extents []foundExtent, offset int64) int64 {
	for _, each := range extents {
		if each.Offset > offset {
			break
		}
		offset = max(offset, each.end())
	}
	return offset
}

// cached returns an extent that has the next byte, or nil.
func (s *stream) cached() *foundExtent {
	for len(s.found) > 0 && s.found[0].end() <= s.offset {
		s.found = s.found[1:]
	}
	if len(s.found) == 0 || s.found[0].Offset > s.offset {
		return nil
	}
	return &s.found[0]
}

// nextRun returns the start of the first cached run that is long, or that has all the rest that is wanted. It returns 0
// if there is none.
func (s *stream) nextRun() int64 {
	var end int64
	for i, each := range s.found {
		if each.end() <= max(end, s.offset) {
			continue
		}
		start := max(each.Offset, s.offset)
		end = runEnd(s.found[i:], start)
		hasRest := end == s.size() || start < s.wantedEnd && s.wantedEnd <= end
		if end-start >= worthyBytes || hasRest {
			return start
		}
	}
	return 0
}

func (s *stream) Read(into []byte) (n int, _ error) {
	for n == 0 && len(into) > 0 && s.ended == nil {
		n, s.ended = s.readOnce(into)
		s.offset += int64(n)
	}
	if n > 0 {
		return n, nil
	}
	return 0, s.ended
}

// readOnce may return no bytes and no error, if it has only changed where they come from.
func (s *stream) readOnce(into []byte) (int, error) {
	switch {
	case !s.usesCache && s.source == nil:
		return 0, s.openSource(s.expected())
	case !s.usesCache:
		return s.readSource(into)
	case s.offset >= s.size():
		return 0, io.EOF
	case s.source != nil:
		return s.readGap(into)
	case s.ctx.Err() != nil:
		return 0, s.ctx.Err()
	case s.cached() != nil:
		return s.readCache(into), nil
	case s.lookedAt < s.offset:
		s.lookUp()
		return 0, nil
	}
	return 0, s.openGap(s.expected())
}

func (s *stream) readSource(into []byte) (int, error) {
	n, err := s.source.Read(into)
	local := s.file.LocalBytes(s.offset, s.offset+int64(n))
	s.view.sources.SameNode.Add(local)
	s.view.sources.Elsewhere.Add(int64(n) - local)
	return n, err
}

// readGap reads from storage, and adds what it gets to the cache.
func (s *stream) readGap(into []byte) (n int, err error) {
	if s.sourceEnd == 0 && s.offset >= min(s.lookedTo, s.lookedAt+lookAgainBytes) {
		s.lookUp()
		s.sourceEnd = s.nextRun()
	}
	if s.sourceEnd > 0 && s.offset == s.sourceEnd {
		_ = s.closeSource() // it was only read
		return 0, nil
	}
	if s.sourceEnd > 0 {
		into = into[:min(int64(len(into)), s.sourceEnd-s.offset)]
	}
	if !s.adds {
		return s.readSource(into)
	}
	// A connection gives a few kilobytes at a time, which would make too many extents.
	start, enough := s.offset, min(int64(len(into)), maxExtentBytes, cmp.Or(s.expected(), maxExtentBytes))
	for s.offset-start < enough && s.offset < s.size() && err == nil {
		n, err = s.readSource(into[s.offset-start:])
		s.offset += int64(n)
	}
	n, s.offset = int(s.offset-start), start
	if err == nil || err == io.EOF { //nolint:errorlint // a wrapped EOF is a fault
		s.add(into[:n])
	}
	return n, err
}

func (s *stream) add(data []byte) {
	cache := s.view.cache
	if s.file.IsBeingWritten() || runEnd(s.found, s.offset) >= s.offset+int64(len(data)) {
		return
	}
	if cache.admits(int64(len(data))) && !cache.writer.add(s.view.dataset, s.digest, s.offset, data) {
		cache.isDiskSlow.Store(true)
		s.adds = s.view.Adds(s.file.Name())
	}
}

// readCache returns 0 if the log fails, and leaves the rest of the stream to storage.
func (s *stream) readCache(into []byte) int {
	n, err := s.readExtent(into, s.cached())
	if err != nil {
		s.view.cache.fail(s.view.dataset, s.cached().log, err)
		s.usesCache = false
		return 0
	}
	s.view.sources.Cache.Add(int64(n))
	return n
}

// readExtent decrypts whole sectors straight into the caller's buffer, and any other into its own.
func (s *stream) readExtent(into []byte, from *foundExtent) (int, error) {
	if len(s.rest) == 0 {
		skipped := s.offset - from.Offset
		whole := min(from.Size-skipped, int64(len(into)))
		if whole < from.Size-skipped {
			whole -= whole % sectorBytes
		}
		within := skipped % sectorBytes
		if within == 0 && whole > 0 {
			return int(whole), from.log.read(into[:whole], s.digest, from.extent, skipped)
		}
		if s.sector == nil {
			s.sector = sectorBuffers.Get().(*[sectorBytes]byte)
		}
		sector := s.sector[:min(sectorBytes, from.Size-(skipped-within))]
		if err := from.log.read(sector, s.digest, from.extent, skipped-within); err != nil {
			return 0, err
		}
		s.rest = sector[within:]
	}
	n := copy(into, s.rest)
	s.rest = s.rest[n:]
	return n, nil
}

// MoveTo never moves, since no remote stream can do so at no cost.
func (s *stream) MoveTo(int64) (hasMoved bool) { return false }

func (s *stream) closeSource() error {
	source := s.source
	if source == nil {
		return nil
	}
	s.source, s.sourceEnd = nil, 0
	return source.Close()
}

func (s *stream) Close() error {
	if s.sector != nil {
		sectorBuffers.Put(s.sector)
	}
	s.ended, s.sector, s.rest = fs.ErrClosed, nil, nil
	return s.closeSource()
}
