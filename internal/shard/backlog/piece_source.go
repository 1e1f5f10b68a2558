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
)

const (
	// turns is how many pieces make a member's due of a fixed input, so that a slow one can leave most.
	turns = 4
	// A piece of a stream may end in a short batch, so it is not made as small.
	smallestPiece, smallestStreamPiece = 4 << 10, 64 << 10
)

// A supply is a backlog's side on storage. Its fields do not change once it is open.
type supply struct {
	config Config
	terms  Terms
	job    string
	// output is nil without results, and ledger for a fixed input, whose parts show what is finished.
	output *results.Folder
	ledger *ledger.Ledger
}

func (s *supply) ledgerPath() string {
	if s.terms.Watch && s.terms.Output.Path != "" {
		return cmp.Or(s.terms.Ledger, s.terms.Output.OwnLedger())
	}
	return s.terms.Ledger
}

func (s *supply) names() results.Names {
	if s.output == nil {
		return results.Names{}
	}
	return s.output.Names
}

// open returns the pieces that are known to be unfinished.
func (s *supply) open(ctx context.Context) (pieces []split.Piece, err error) {
	if err := s.keepApart(); err != nil {
		return nil, err
	}
	if s.terms.Watch || s.terms.Ledger != "" {
		pieces, err = s.openStream(ctx)
	} else {
		pieces, err = s.openFixed(ctx)
	}
	if err == nil && s.output != nil && (len(pieces) > 0 || s.ledger != nil) {
		err = s.output.MarkIncomplete(ctx)
	}
	return pieces, err
}

func (s *supply) keepApart() error {
	output := s.terms.Output
	for _, input := range slices.Concat(s.terms.Inputs...) {
		if output.Path != "" && (storage.Covers(input, storage.Join(output.Path, "part-00000."+output.Format)) ||
			storage.IsWithin(input, output.Path)) {
			return fmt.Errorf(
				"the results in %s would be mixed up with the input %s; give a folder that is apart from it",
				output.Path, input)
		}
	}
	return nil
}

func (s *supply) openFixed(ctx context.Context) (pieces []split.Piece, _ error) {
	listing, err := split.ListFrom(s.config.Store)(ctx, s.terms.Inputs)
	if err != nil {
		return nil, err
	}
	for index := range listing.Len() {
		file := listing.At(index)
		for _, input := range append([]string{file.Path}, file.Joined...) {
			if err := checkName(input); err != nil {
				return nil, err
			}
			if storage.IsWithin(input, s.terms.Output.Path) {
				return nil,
					fmt.Errorf("the results in %s would be mixed up with the input %s; give a folder that is apart from it", s.terms.Output.Path, input)
			}
		}
	}
	cutter := split.Cutter{Store: s.config.Store, Shares: 1, Smallest: smallestPiece, Seams: s.terms.Seams}
	if members := len(s.config.Members); members > 1 {
		cutter.Shares = turns * members
	}
	cuts := cutter.Cut(ctx, listing, 0)
	last := cuts[len(cuts)-1]
	wanted := results.Manifest{
		Job: s.job, Digits: max(len(strconv.Itoa(last.First+last.Pieces-1)), 5), Reading: s.terms.Reading, Files: cuts,
	}
	s.output, err = results.Open(ctx, s.config.Store, s.terms.Output, wanted)
	if err != nil {
		return nil, err
	}
	return s.lackingParts(), nil
}

func (s *supply) lackingParts() []split.Piece {
	return slices.DeleteFunc(piecesOf(s.output.Manifest.Files), func(piece split.Piece) bool {
		return s.output.Found[piece.Number()]
	})
}

// reopen is open for a supply that an earlier master had. The done pieces were on their way to the ledger.
func (s *supply) reopen(ctx context.Context, done *bitset.Set) (_ []split.Piece, err error) {
	if s.terms.Output.Path != "" {
		s.output, err = results.Reopen(ctx, s.config.Store, s.terms.Output.Path)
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
			return done.Has(piece.Number())
		}), nil
	}
	var finished []int
	for _, piece := range s.ledger.Unfinished() {
		if done.Has(piece.Number()) || s.output != nil && s.output.Found[piece.Number()] {
			finished = append(finished, piece.Number())
		}
	}
	err = s.ledger.Begin(ctx, finished, s.terms.Output.Path)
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

func (s *supply) openStream(ctx context.Context) (_ []split.Piece, err error) {
	store, path, output := s.config.Store, s.ledgerPath(), s.terms.Output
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
		return nil,
			fmt.Errorf("%s has parts that the ledger %s does not know, and new ones would replace them; restore the ledger, or give another path", output.Path, path)
	}
	if err := s.checkUse(); err != nil {
		return nil, err
	}
	// A job may have died between a part and its entry.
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

// checkUse makes sure that what the ledger has as finished is so for this feed.
func (s *supply) checkUse() error {
	switch hasResults := s.ledger.Output() != ""; {
	case s.ledger.Next() == 0:
		return nil
	case hasResults && s.output == nil:
		return fmt.Errorf("the ledger %s belongs to the results in %s, and what this loop read would get none; "+
			"iterate inside feed.results(), and peek with a Feed that has no ledger", s.terms.Ledger, s.ledger.Output())
	case !hasResults && s.output != nil:
		return fmt.Errorf("the ledger %s has been read without results, so what it has as finished has none; "+
			"remove it or give another, and peek with a Feed that has no ledger", s.terms.Ledger)
	}
	isOwn := func(path string) bool {
		return slices.ContainsFunc(s.paths(), func(input string) bool {
			return strings.HasPrefix(path, input[:strings.IndexAny(input+"*", `*?[{\`)])
		})
	}
	if other := s.ledger.UnlessAny(isOwn); other != "" {
		s.config.Warn(fmt.Sprintf(
			"the ledger %s has only files of other paths, such as %s, so all in %s are read as new",
			s.ledgerPath(), other, s.paths()[0]))
	}
	return nil
}

// paths are spelled alike in every job.
func (s *supply) paths() (paths []string) {
	for _, path := range s.terms.Inputs[0] {
		paths = append(paths, storage.Join(path))
	}
	return paths
}

func (s *supply) finish(ctx context.Context, numbers []int) error {
	if s.ledger == nil {
		return nil
	}
	return s.ledger.Finish(ctx, numbers)
}

// retract tells the ledger first, since a part that it has as finished is never made again.
func (s *supply) retract(ctx context.Context, pieces []split.Piece) (err error) {
	if s.ledger != nil {
		err = s.ledger.Reopen(ctx, pieces)
	}
	for i := 0; i < len(pieces) && err == nil; i++ {
		err = s.output.Retract(ctx, pieces[i].Number())
	}
	return err
}
