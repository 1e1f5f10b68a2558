package cache

import (
	"context"

	"github.com/treadle-ml/treadle/internal/storage"
)

// Prefetch is [storage.File.Prefetch], for what the cache lacks. A small file that it has is checked ahead instead,
// since that takes as long as fetching it would.
func (v *View) Prefetch(ctx context.Context, file *storage.File, extents ...storage.Extent) (release func()) {
	finder := v.newStream(ctx, file)
	if !finder.usesCache {
		return file.Prefetch(ctx, extents...)
	}
	var lacking []storage.Extent
	for _, each := range extents {
		lacking = append(lacking, finder.lacking(each)...)
	}
	if len(extents) > 0 && len(lacking) == 0 && file.Pin().Size <= smallFileBytes {
		v.versions.checkAhead(ctx, file, finder.digest)
	}
	return file.Prefetch(ctx, lacking...)
}

// lacking returns the parts of an extent for which a stream will go to storage.
func (s *stream) lacking(wanted storage.Extent) (gaps []storage.Extent) {
	var missing int64
	s.offset, s.wantedEnd, s.lookedTo = wanted.From, min(wanted.To, s.size()), 0
	for s.offset < s.wantedEnd {
		if s.offset >= s.lookedTo {
			s.lookUp()
		}
		if s.cached() != nil {
			s.offset = runEnd(s.found, s.offset)
			continue
		}
		gap := storage.Extent{From: s.offset, To: min(s.lookedTo, s.wantedEnd), IsKept: wanted.IsKept}
		if next := s.nextRun(); next > 0 {
			gap.To = min(gap.To, next)
		}
		gaps, missing, s.offset = append(gaps, gap), missing+gap.To-gap.From, gap.To
	}
	// An extent has a margin that may never be read, and so would be fetched in vain in every epoch.
	if missing <= storage.FirstExtraRange && missing < (wanted.To-wanted.From)/2 {
		return nil
	}
	return gaps
}
