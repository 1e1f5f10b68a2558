package unit

import (
	"context"
	"encoding/json"
	"io"
	"math"
	"path"
	"time"

	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A Cut is a file as it was when it was listed, divided into runs of consecutive rows. Ledgers and
// the manifests of results store it, so neither its stored fields nor the rows of its pieces may change.
type Cut struct {
	Path   string   `json:"path"`
	Joined []string `json:"joined,omitempty"`
	// Size and Time, in milliseconds, are sums over the joined files.
	Size int64 `json:"size"`
	Time int64 `json:"time"`
	// First is the number of the first piece.
	First  int `json:"first"`
	Pieces int `json:"pieces"`
	// Piece k has the records that start at k × Step or later, where each record counts as its length plus one. With
	// ByRange, if the file can be cut by byte range, piece k is the kth chunk of Step bytes. In a file that is
	// stored by column it always is.
	Step    int64 `json:"step,omitempty"`
	ByRange bool  `json:"seams,omitempty"`
	// Fingerprint covers all the joined files. It is not stored, so that a later job can go on with a faithful copy.
	Fingerprint storage.Fingerprint `json:"-"`
}

// Uncut describes a listed file as a Cut that has no pieces yet.
func Uncut(file Unit) Cut {
	cut := Cut{Path: file.Path, Joined: file.Joined, Size: file.Size}
	for i, version := range file.Versions {
		cut.Time += time.Unix(0, version.Time).UnixMilli()
		if i == 0 {
			cut.Fingerprint = version.Fingerprint
		} else {
			cut.Fingerprint = cut.Fingerprint.With(version.Fingerprint)
		}
	}
	return cut
}

// A Piece is one run of a file's rows.
type Piece struct {
	Cut
	Index int `json:"index"`
}

// A sentPiece is a piece on its way to a member. Unlike a stored cut, it has the fingerprint.
type sentPiece struct {
	pieceFields
	Sent storage.Fingerprint `json:"fingerprint,omitzero"`
}

type pieceFields Piece

// MarshalJSON includes the fingerprint.
func (p Piece) MarshalJSON() ([]byte, error) {
	return json.Marshal(sentPiece{pieceFields(p), p.Fingerprint})
}

// UnmarshalJSON reads what [Piece.MarshalJSON] writes.
func (p *Piece) UnmarshalJSON(text []byte) error {
	var received sentPiece
	err := json.Unmarshal(text, &received)
	*p = Piece(received.pieceFields)
	p.Fingerprint = received.Sent
	return err
}

// Number orders pieces as their rows are ordered.
func (p Piece) Number() int { return p.First + p.Index }

// Unit returns the unit that reads the piece.
func (p Piece) Unit() Unit { return Unit{Path: p.Path, Joined: p.Joined, Size: p.Size, Piece: &p} }

// Bounds returns the offsets between which the piece's records start.
func (p Piece) Bounds() (from, to int64) {
	from, to = int64(p.Index)*p.Step, int64(p.Index+1)*p.Step
	if p.Index == p.Pieces-1 {
		to = math.MaxInt64
	}
	return from, to
}

// maxPieceBytes is about the most work that a failure may cost.
const maxPieceBytes = 64 << 20

// A Cutter divides files, so that members share them evenly and a failure costs little.
type Cutter struct {
	Store *storage.Store
	// Shares is the least number of pieces that the files should make, unless pieces would then have fewer bytes than
	// Smallest.
	Shares   int
	Smallest int64
	ByRange  bool
}

// Cut divides the files into pieces, which it numbers from first on.
func (c Cutter) Cut(ctx context.Context, files Sequence, first int) []Cut {
	cuts, inflations := make([]Cut, files.Len()), map[string]float64{}
	var bytes float64
	for i := range cuts {
		bytes += files.At(i).Bytes()
	}
	share := max(bytes/float64(c.Shares), float64(c.Smallest))
	for i := range cuts {
		file := files.At(i)
		content := float64(file.Size)
		if codec.HasSuffix(file.Path) {
			content *= Inflation
		}
		// Subtracting a quarter keeps a file of about one share in one piece.
		pieces := max(1, int(math.Ceil(max(float64(file.Size)/share, content/maxPieceBytes)-0.25)))
		cuts[i] = Uncut(file)
		cuts[i].First, cuts[i].Pieces = first, pieces
		first += pieces
		if pieces > 1 {
			kind := path.Ext(file.Path)
			if inflations[kind] == 0 {
				inflations[kind] = c.measureInflation(ctx, file.Path)
			}
			cuts[i].Step = int64(float64(file.Size) * inflations[kind] / float64(pieces))
			cuts[i].ByRange = c.ByRange
		}
	}
	return cuts
}

// measureInflation estimates how many times larger a file gets when it is decompressed. The estimate only balances
// pieces, so any error is left for the file's reader to report.
func (c Cutter) measureInflation(ctx context.Context, file string) float64 {
	const sample = 1 << 20
	stored, err := c.Store.OpenAt(ctx, file, 0, sample)
	if err != nil {
		return 1
	}
	defer stored.Close() //nolint:errcheck // it was only read
	head := &io.LimitedReader{R: stored, N: sample}
	plain, compressed, err := codec.Decompress(head, file)
	if err != nil {
		return 1
	}
	defer plain.Close() //nolint:errcheck // it was only read
	if !compressed {
		return 1
	}
	size, _ := io.CopyN(io.Discard, plain, 100*sample)
	return max(float64(size)/float64(max(sample-head.N, 1)), 1)
}
