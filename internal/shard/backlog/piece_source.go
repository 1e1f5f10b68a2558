package backlog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/treadle-ml/treadle/internal/shard/internal/bitset"
	"github.com/treadle-ml/treadle/internal/shard/ledger"
	"github.com/treadle-ml/treadle/internal/shard/results"
	"github.com/treadle-ml/treadle/internal/shard/split"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
)

const (
	// piecesPerMember divides a member's expected share of a fixed input, so that a slow member can leave most of it
	// to the others.
	piecesPerMember = 4
	// A piece of a stream may end in a short batch, so it is not made as small.
	minPieceBytes, minStreamPieceBytes = 4 << 10, 64 << 10
)

// A pieceSource is where a backlog's pieces come from, and where their completion is stored. Its fields do not change
// once it is open.
type pieceSource struct {
	config Config
	feed   FeedConfig
	job    string
	// output is nil without results, and ledger for a fixed input, whose parts show what is finished.
	output *results.Folder
	ledger *ledger.Ledger
}

func (s *pieceSource) ledgerPath() string {
	if s.feed.Watch && s.feed.Output.Path != "" {
		return cmp.Or(s.feed.Ledger, s.feed.Output.OwnLedger())
	}
	return s.feed.Ledger
}

func (s *pieceSource) names() results.Names {
	if s.output == nil {
		return results.Names{}
	}
	return s.output.Names
}

// open returns the pieces that are known to be unfinished.
func (s *pieceSource) open(ctx context.Context) (pieces []split.Piece, err error) {
	if err := s.checkOutputIsApart(); err != nil {
		return nil, err
	}
	if s.feed.Watch || s.feed.Ledger != "" {
		pieces, err = s.openStream(ctx)
	} else {
		pieces, err = s.openFixed(ctx)
	}
	if err == nil && s.output != nil && (len(pieces) > 0 || s.ledger != nil) {
		err = s.output.MarkIncomplete(ctx)
	}
	return pieces, err
}

func (s *pieceSource) checkOutputIsApart() error {
	output := s.feed.Output
	for _, input := range slices.Concat(s.feed.Inputs...) {
		if output.Path != "" && (list.Covers(input, storage.Join(output.Path, "part-00000."+output.Format)) ||
			storage.IsWithin(input, output.Path)) {
			return fmt.Errorf(
				"the results in %s would be mixed up with the input %s; give a folder that is apart from it",
				output.Path, input)
		}
	}
	return nil
}

func (s *pieceSource) openFixed(ctx context.Context) (pieces []split.Piece, _ error) {
	listing, err := split.ListFrom(s.config.Store)(ctx, s.feed.Inputs)
	if err != nil {
		return nil, err
	}
	for index := range listing.Len() {
		file := listing.At(index)
		for _, input := range append([]string{file.Path}, file.Joined...) {
			if err := checkName(input); err != nil {
				return nil, err
			}
			if storage.IsWithin(input, s.feed.Output.Path) {
				return nil, fmt.Errorf("the results in %s would be mixed up with the input %s; "+
					"give a folder that is apart from it", s.feed.Output.Path, input)
			}
		}
	}
	cutter := split.Cutter{Store: s.config.Store, Shares: 1, Smallest: minPieceBytes, ByRange: s.feed.ByRange}
	if members := len(s.config.Members); members > 1 {
		cutter.Shares = piecesPerMember * members
	}
	cuts := cutter.Cut(ctx, listing, 0)
	last := cuts[len(cuts)-1]
	wanted := results.Manifest{
		Job: s.job, Digits: max(len(strconv.Itoa(last.First+last.Pieces-1)), 5), Reading: s.feed.Reading, Files: cuts,
	}
	s.output, err = results.Open(ctx, s.config.Store, s.feed.Output, wanted)
	if err != nil {
		return nil, err
	}
	return s.lackingParts(), nil
}

func (s *pieceSource) lackingParts() []split.Piece {
	return slices.DeleteFunc(piecesOf(s.output.Manifest.Files), func(piece split.Piece) bool {
		return s.output.Found[piece.Number()]
	})
}

// reopen is open for a source that an earlier master had opened. The pieces in done are finished, though the ledger
// may not have them yet.
func (s *pieceSource) reopen(ctx context.Context, recorded *bitset.Set) (_ []split.Piece, err error) {
	if s.feed.Output.Path != "" {
		s.output, err = results.Reopen(ctx, s.config.Store, s.feed.Output.Path)
		if err != nil {
			return nil, err
		}
	}
	if path := s.ledgerPath(); path != "" {
		s.ledger, err = ledger.Open(ctx, s.config.Store, path, s.job)
		if err != nil {
			return nil, err
		}
	}
	if s.ledger == nil {
		return slices.DeleteFunc(s.lackingParts(), func(piece split.Piece) bool {
			return recorded.Has(piece.Number())
		}), nil
	}
	var finished []int
	for _, piece := range s.ledger.Unfinished() {
		if recorded.Has(piece.Number()) || s.output != nil && s.output.Found[piece.Number()] {
			finished = append(finished, piece.Number())
		}
	}
	err = s.ledger.Begin(ctx, finished, s.feed.Output.Path)
	return s.ledger.Unfinished(), err
}

// checkName refuses a path that JSON would change.
func checkName(path string) error {
	if !utf8.ValidString(path) {
		return fmt.Errorf("%q cannot be recorded, since its name is not UTF-8; rename it", path)
	}
	return nil
}

func piecesOf(cuts []split.Cut) []split.Piece {
	count := 0
	for _, cut := range cuts {
		count += cut.Pieces
	}
	pieces := make([]split.Piece, 0, count)
	for _, cut := range cuts {
		for index := range cut.Pieces {
			pieces = append(pieces, split.Piece{Cut: cut, Index: index})
		}
	}
	return pieces
}

func (s *pieceSource) openStream(ctx context.Context) (_ []split.Piece, err error) {
	store, path, output := s.config.Store, s.ledgerPath(), s.feed.Output
	if path == "" {
		s.ledger = ledger.InMemory()
		return nil, nil
	}
	if output.Path != "" {
		s.output, err = results.Open(ctx, store, output,
			results.Manifest{Job: s.job, Digits: results.StreamDigits, Ledger: path})
		if err != nil {
			return nil, err
		}
	}
	s.ledger, err = ledger.Open(ctx, store, path, s.job)
	if err != nil {
		return nil, err
	}
	if s.output != nil && slices.ContainsFunc(slices.Collect(maps.Keys(s.output.Found)), func(number int) bool {
		return number >= s.ledger.Next()
	}) {
		return nil, fmt.Errorf("%s has parts that the ledger %s does not know, and new ones would replace them; "+
			"restore the ledger, or give another path", output.Path, path)
	}
	if err := s.checkLedgerUse(); err != nil {
		return nil, err
	}
	// A job may have died after it published a part, and before it recorded that in the ledger.
	var finished []int
	if unfinished := s.ledger.Unfinished(); len(unfinished) > 0 && s.ledger.Output() != "" {
		stored, err := results.StreamParts(ctx, store, s.ledger.Output())
		if err != nil {
			return nil, err
		}
		for _, piece := range unfinished {
			if stored[piece.Number()] {
				finished = append(finished, piece.Number())
			}
		}
	}
	if err := s.ledger.Begin(ctx, finished, output.Path); err != nil {
		return nil, err
	}
	return s.ledger.Unfinished(), nil
}

// checkLedgerUse makes sure that what the ledger has as finished is so for this feed.
func (s *pieceSource) checkLedgerUse() error {
	switch hasResults := s.ledger.Output() != ""; {
	case s.ledger.Next() == 0:
		return nil
	case hasResults && s.output == nil:
		return fmt.Errorf("the ledger %s belongs to the results in %s, and what this loop read would get none; "+
			"iterate inside feed.results(), and peek with a Feed that has no ledger", s.feed.Ledger, s.ledger.Output())
	case !hasResults && s.output != nil:
		return fmt.Errorf("the ledger %s has been read without results, so what it has as finished has none; "+
			"remove it or give another, and peek with a Feed that has no ledger", s.feed.Ledger)
	}
	isOwn := func(path string) bool {
		return slices.ContainsFunc(s.paths(), func(input string) bool {
			return strings.HasPrefix(path, input[:strings.IndexAny(input+"*", `*?[{\`)])
		})
	}
	if other := s.ledger.ExampleUnlessAny(isOwn); other != "" {
		s.config.Warn(fmt.Sprintf(
			"the ledger %s has only files of other paths, such as %s, so all in %s are read as new",
			s.ledgerPath(), other, s.paths()[0]))
	}
	return nil
}

// paths returns the input's paths in a form that is the same in every job.
func (s *pieceSource) paths() (paths []string) {
	for _, path := range s.feed.Inputs[0] {
		paths = append(paths, storage.Join(path))
	}
	return paths
}

func (s *pieceSource) finish(ctx context.Context, numbers []int) error {
	if s.ledger == nil {
		return nil
	}
	return s.ledger.Finish(ctx, numbers)
}

// retract takes back finished pieces. It tells the ledger before it removes a part, since a part that the ledger has
// as finished is never made again.
func (s *pieceSource) retract(ctx context.Context, pieces []split.Piece) (err error) {
	if s.ledger != nil {
		err = s.ledger.Reopen(ctx, pieces)
	}
	for i := 0; i < len(pieces) && err == nil; i++ {
		err = s.output.Retract(ctx, pieces[i].Number())
	}
	return err
}
