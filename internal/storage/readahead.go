package storage

import (
	"cmp"
	"io"
	"slices"
)

const (
	// firstWindow is how far a new reader may fetch ahead. One that is only opened early then takes little.
	firstWindow = 4 * partBytes
	// longestRequest is for a reader that can have no parts. After each such request it tries again.
	longestRequest = 16 * partBytes
	// SmallFileBytes is how much is quicker to fetch whole than to make a second request for.
	SmallFileBytes = 256 << 10
)

// A readAhead finds the parts that one reader can use, and starts those that it will need next (prefetch.go).
//
// It fetches what the reader is expected to take, and what [File.Prefetch] has announced after that. From there on it
// guesses, by at most twice what the reader has taken beyond. So a reader that stops where it said wastes nothing.
type readAhead struct {
	*prefetcher
	reader *resumingReader
	// origin is where the reader began.
	origin int64
	// The bytes before sure are known to be wanted.
	sure int64
	// sectionEnd is where the section that the reader is in ends.
	sectionEnd int64
	// isStream says that the reader is counted in the prefetcher's streams.
	isStream bool
}

func newReadAhead(reader *resumingReader) *readAhead {
	return &readAhead{
		prefetcher: reader.file.store.prefetcherOf(reader.ctx), reader: reader,
		origin: reader.offset, sure: max(reader.rangeEnd, reader.offset),
	}
}

// next returns a section that starts at the reader's offset, or else how much the reader should request itself.
func (a *readAhead) next() (_ Section, length int64) {
	for {
		found, length := a.plan()
		if found == nil {
			return Section{}, length
		}
		section := &partReader{prefetcher: a.prefetcher, part: found}
		select {
		case <-found.done:
		case <-a.reader.ctx.Done(): // the request will report that
			_ = section.Close()
			return Section{}, 1
		}
		if found.err == nil {
			section.rest = found.data[a.reader.offset-found.from:]
			return Section{ReadCloser: section, Version: found.version, Partial: found.to < found.version.Size}, 0
		}
		_ = section.Close() // the part has been dropped, so the next plan does without it
	}
}

// plan returns a started part that the caller must leave, or else the length of a request.
func (a *readAhead) plan() (_ *part, length int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	offset := a.reader.offset
	if !a.isStream && offset-a.origin >= firstWindow {
		a.isStream = true
		a.streams++
	}
	if offset >= a.reader.rangeEnd {
		a.trustAnnounced()
	}
	if found := a.find(offset); found != nil && a.ensureStarted(found) {
		found.users++
		a.sectionEnd = found.to
		a.startFrom(found.to)
		return found, 0
	}
	length = min(max(a.limit()-offset, FirstExtraRange), partBytes)
	switch left := a.sure - offset; {
	case 0 < left && left < partBytes*3/2:
		length = left
	case a.reader.rangeEnd == 0:
		length = partBytes
	}
	if hasParts := a.startFrom(offset + length); !hasParts && a.size() > 0 {
		length = min(max(a.limit()-offset, length), longestRequest)
	}
	a.sectionEnd = a.claim(offset, offset+length)
	return nil, a.sectionEnd - offset
}

// learnSize starts the parts that had to wait until the first section told the file's size.
func (a *readAhead) learnSize() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.startFrom(a.sectionEnd)
}

// size is 0 while it is not known.
func (a *readAhead) size() int64 { return cmp.Or(a.reader.version.Size, a.reader.pin.Size) }

// trustAnnounced moves sure to the end of the announced parts that follow it, or that the reader is in.
func (a *readAhead) trustAnnounced() {
	next := a.find(max(a.sure, a.reader.offset))
	for next != nil && next.owner == nil {
		a.sure = next.to
		next = a.find(a.sure)
	}
}

// limit is the end of what is worth fetching.
func (a *readAhead) limit() int64 {
	offset := a.reader.offset
	if offset < a.sure {
		return a.sure
	}
	return offset + 2*(offset-a.sure)
}

// serves says that the reader may use a part. The store's own prefetcher outlives any listing, so an old part there
// must not hide a new version from another File.
func (a *readAhead) serves(t *part) bool {
	file := a.reader.file
	if t.owner != nil {
		return t.owner == a
	}
	return t.file == file ||
		a.prefetcher != &file.store.prefetcher && (!file.pin.IsSet() || file.pin.Version == t.file.pin.Version)
}

// find returns a part that has the byte at an offset, and prefers one that has been started.
func (a *readAhead) find(offset int64) (found *part) {
	for _, each := range a.parts[a.reader.file.name] {
		if each.from <= offset && offset < each.to && a.serves(each) {
			if each.isStarted() {
				return each
			}
			found = cmp.Or(found, each)
		}
	}
	return found
}

// ensureStarted lets a small file exceed the memory, since its reader would otherwise make several requests.
func (a *readAhead) ensureStarted(next *part) (isStarted bool) {
	if next.isStarted() {
		return true
	}
	fits := a.held+next.cost() <= PrefetchBytes || next.isKept && next.to <= SmallFileBytes
	return fits && a.start(next)
}

// startFrom starts the parts from an offset on, as far as the reader's share of the memory goes. It says whether the
// first of them is there.
func (a *readAhead) startFrom(from int64) (hasParts bool) {
	offset := a.reader.offset
	window := min(max(4*(offset-a.origin), firstWindow), PrefetchBytes/int64(max(a.streams, 1)))
	end, at := min(a.limit(), a.size()), from
	for at < end && at+partBytes <= offset+window {
		next := a.find(at)
		if next == nil {
			next = a.newPart(at)
		}
		if next == nil || !a.ensureStarted(next) {
			break
		}
		at = next.to
	}
	return at > from
}

// newPart returns nil if there is no memory for it, or if the reader has yet to show that it wants a whole one.
func (a *readAhead) newPart(from int64) *part {
	to := min(from+partBytes, a.size())
	if from < a.sure {
		to = min(to, a.sure)
	}
	if to > a.limit() || a.held+partBytes > PrefetchBytes {
		return nil
	}
	for _, each := range a.parts[a.reader.file.name] {
		if each.from > from && a.serves(each) {
			to = min(to, each.from)
		}
	}
	next := &part{ctx: a.reader.ctx, file: a.reader.file, from: from, to: to, owner: a}
	a.add(next)
	return next
}

// claim takes some bytes out of the queue, since the reader requests them itself. It returns where that request
// should end, which is at the first part that has been started.
func (a *readAhead) claim(from, to int64) (end int64) {
	overlapping := slices.DeleteFunc(slices.Clone(a.parts[a.reader.file.name]), func(each *part) bool {
		return each.to <= from || each.from >= to || !a.serves(each)
	})
	for _, each := range overlapping {
		if each.isStarted() {
			to = min(to, each.from)
		}
	}
	for _, each := range overlapping {
		switch {
		case each.isStarted() || each.from >= to:
		case from <= each.from && each.to <= to:
			a.drop(each)
		case from <= each.from:
			each.from = to
		case each.to <= to:
			each.to = from
		}
	}
	return to
}

// close drops the reader's own parts.
func (a *readAhead) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.isStream {
		a.isStream = false
		a.streams--
	}
	for _, each := range slices.Clone(a.parts[a.reader.file.name]) {
		if each.owner == a {
			a.drop(each)
		}
	}
	a.startQueued()
}

// A partReader reads the rest of a part.
type partReader struct {
	*prefetcher
	part  *part
	rest  []byte
	taken int64
}

func (r *partReader) Read(buffer []byte) (int, error) {
	n := copy(buffer, r.rest)
	r.rest, r.taken = r.rest[n:], r.taken+int64(n)
	if len(r.rest) == 0 {
		return n, io.EOF
	}
	return n, nil
}

// Close drops a part once its readers have taken as much as it has. They may take their bytes in any order, as the
// columns of a table do.
func (r *partReader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.part.taken += r.taken
	if r.part.taken >= r.part.to-r.part.from && !r.part.isKept {
		r.drop(r.part)
	}
	r.leave(r.part)
	r.startQueued()
	return nil
}
