package boundary

import (
	"cmp"

	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// A file makes wantedSegments, so that many threads can share it, unless they would then be outside these sizes.
	wantedSegments                   = 64
	minSegmentBytes, maxSegmentBytes = 1 << 20, 8 << 20
	// maxSegmentPoints bounds the size of a message.
	maxSegmentPoints = 1024
	// Pieces and portions, and ranges without a stride, start between points. A file gets so many points for them
	// that reading from the one before costs little.
	pointsPerPiece, pointsForPortions, pointsForRanges = 64, 32 << 10, 256
	minSpacing                                         = 256
)

// A key names a chain: one version of a file, framed in one way, with one set of points.
type key struct {
	framing, path string
	size, time    int64
	fingerprint   storage.Fingerprint
	// The file's ranges start at phase plus the multiples of stride. If they do not, both are 0, and
	// spacing is the distance between the points.
	phase, stride, spacing int64
}

func keyOf(framing string, of unit.Unit) key {
	file := unit.Uncut(of)
	if of.Piece != nil {
		file = of.Piece.Cut
	}
	made := key{framing: framing, path: file.Path, size: file.Size, time: file.Time, fingerprint: file.Fingerprint}
	switch bounds := of.Range; {
	case bounds.Stride > 0:
		made.phase, made.stride = cmp.Or(bounds.From, bounds.To)%bounds.Stride, bounds.Stride
	case of.Piece != nil:
		made.spacing = file.Step / pointsPerPiece
	case of.Portion != unit.Portion{}:
		made.spacing = file.Size / pointsForPortions
	default:
		made.spacing = file.Size / pointsForRanges
	}
	return made
}

// A grid places a file's points and segments. It has a point at the start of every range, so that a range's reader
// fetches no byte of another's.
type grid struct {
	// origin is the first point, which is at or before the file's start.
	origin, stride int64
	// A long stride has several points, and a segment has a group of them.
	parts, group int
}

// gridOf takes the size of a segment, or 0 for the usual one.
func gridOf(file key, segmentBytes int64) grid {
	segmentBytes = cmp.Or(segmentBytes, min(max(file.size/wantedSegments, minSegmentBytes), maxSegmentBytes))
	g := grid{stride: cmp.Or(file.stride, min(max(file.spacing, minSpacing), segmentBytes))}
	if file.phase > 0 {
		g.origin = file.phase - g.stride
	}
	g.parts = int(max(g.stride/segmentBytes, 1))
	g.group = int(min(max(segmentBytes/g.stride, 1), maxSegmentPoints))
	return g
}

// step is about the distance between points.
func (g grid) step() int64 { return g.stride / int64(g.parts) }

// offsetOf returns where a point is.
func (g grid) offsetOf(point int) int64 {
	return g.origin + int64(point/g.parts)*g.stride + int64(point%g.parts)*g.step()
}

// pointAt returns the last point at or before an offset.
func (g grid) pointAt(offset int64) int {
	offset -= g.origin
	return int(offset/g.stride)*g.parts + min(int(offset%g.stride/g.step()), g.parts-1)
}

// startOf returns the offset of a segment's first point.
func (g grid) startOf(segment int) int64 { return g.offsetOf(segment * g.group) }

func (g grid) segmentAt(offset int64) int { return g.pointAt(offset) / g.group }

func (g grid) pointsOf(segment int) []int64 {
	points := make([]int64, g.group+1)
	for i := range points {
		points[i] = g.offsetOf(segment*g.group + i)
	}
	return points
}
