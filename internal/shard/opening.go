package shard

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/ledger"
	"github.com/treadle-ml/treadle/internal/shard/plan"
	"github.com/treadle-ml/treadle/internal/shard/results"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

const (
	// piecesPerMember divides a member's expected share of a fixed input, so that a slow member can leave most of it
	// to the others.
	piecesPerMember = 4
	// A piece of a stream may end in a short batch, so it is not made as small.
	minPieceBytes, minStreamPieceBytes = 4 << 10, 64 << 10
)

// open returns the pieces that are known to be unfinished, and the number that the next will have.
func (p *pieces) open(ctx context.Context) (runs []plan.Run, next int, err error) {
	if err := p.checkOutputIsApart(); err != nil {
		return nil, 0, err
	}
	if p.Config.IsStream() {
		err = p.openStream(ctx)
	} else {
		err = p.openFixed(ctx)
	}
	if err != nil {
		return nil, 0, err
	}
	unfinished, next := p.unfinished()
	var begun []plan.Run
	if p.Position != nil {
		comesWhole := func(run plan.Run) bool { return !p.canResume(ctx, run) }
		begun = slices.DeleteFunc(slices.Clone(p.Position.Runs), comesWhole)
	}
	for _, number := range unfinished {
		if !slices.ContainsFunc(begun, func(run plan.Run) bool { return run.First <= number && number < run.End }) {
			runs = plan.Append(runs, plan.Run{First: number, End: number + 1})
		}
	}
	if p.output != nil && (len(runs) > 0 || p.ledger != nil) {
		err = p.output.MarkIncomplete(ctx)
	}
	return plan.Merge(append(runs, begun...)), next, err
}

// unfinished returns the pieces that have no part and that no ledger has as finished, in order.
func (p *pieces) unfinished() (numbers []int, next int) {
	if p.ledger != nil {
		for _, piece := range p.ledger.Unfinished() {
			numbers = append(numbers, piece.Number())
		}
		return numbers, p.ledger.Next()
	}
	last := p.output.Manifest.Files[len(p.output.Manifest.Files)-1]
	for number := range last.First + last.Pieces {
		if !p.output.Found[number] {
			numbers = append(numbers, number)
		}
	}
	return numbers, last.First + last.Pieces
}

// reopen is open for a supply that an earlier master had opened.
func (p *pieces) reopen(ctx context.Context) (unfinished []int, next int, err error) {
	if p.Config.Output.Path != "" {
		p.output, err = results.Reopen(ctx, p.config.Store, p.Config.Output.Path)
	}
	if path := p.ledgerPath(); path != "" && err == nil {
		p.ledger, err = ledger.Open(ctx, p.config.Store, path, p.config.Job)
	}
	if p.ledger != nil && err == nil {
		var finished []int
		for _, piece := range p.ledger.Unfinished() {
			if p.output != nil && p.output.Found[piece.Number()] {
				finished = append(finished, piece.Number())
			}
		}
		err = p.ledger.Begin(ctx, finished, p.Config.Output.Path, p.Config.Filters.Digest())
	}
	if err != nil {
		return nil, 0, err
	}
	unfinished, next = p.unfinished()
	return unfinished, next, nil
}

func (p *pieces) checkOutputIsApart() error {
	output := p.Config.Output
	for _, input := range slices.Concat(p.Config.Inputs...) {
		if output.Path != "" && (list.Covers(input, storage.Join(output.Path, "part-00000."+output.Format)) ||
			storage.IsWithin(input, output.Path)) {
			return fmt.Errorf(
				"the results in %s would be mixed up with the input %s; give a folder that is apart from it",
				output.Path, input)
		}
	}
	return nil
}

func (p *pieces) openFixed(ctx context.Context) error {
	listing, err := unit.List(ctx, p.config.Store, p.Config.Inputs, p.Config.Filters)
	if err != nil {
		return err
	}
	for index := range listing.Len() {
		file := listing.At(index)
		for _, input := range append([]string{file.Path}, file.Joined...) {
			if err := checkName(input); err != nil {
				return err
			}
			if storage.IsWithin(input, p.Config.Output.Path) {
				return fmt.Errorf("the results in %s would be mixed up with the input %s; "+
					"give a folder that is apart from it", p.Config.Output.Path, input)
			}
		}
	}
	cutter := unit.Cutter{Store: p.config.Store, Shares: 1, Smallest: minPieceBytes, ByRange: p.Config.ByRange}
	if p.Members > 1 {
		cutter.Shares = piecesPerMember * p.Members
	}
	cuts := cutter.Cut(ctx, listing, 0)
	last := cuts[len(cuts)-1]
	wanted := results.Manifest{
		Job: p.resultsJob(), Digits: max(len(strconv.Itoa(last.First+last.Pieces-1)), 5),
		Reading: p.Config.Reading, Files: cuts,
	}
	p.output, err = results.Open(ctx, p.config.Store, p.Config.Output, wanted)
	return err
}

// checkName refuses a path that JSON would change.
func checkName(path string) error {
	if !utf8.ValidString(path) {
		return fmt.Errorf("%q cannot be recorded, since its name is not UTF-8; rename it", path)
	}
	return nil
}

func (p *pieces) openStream(ctx context.Context) (err error) {
	store, path, output := p.config.Store, p.ledgerPath(), p.Config.Output
	if path == "" {
		return nil
	}
	if output.Path != "" {
		p.output, err = results.Open(ctx, store, output,
			results.Manifest{Job: p.resultsJob(), Digits: results.StreamDigits, Ledger: path})
		if err != nil {
			return err
		}
	}
	p.ledger, err = ledger.Open(ctx, store, path, p.config.Job)
	if err != nil {
		return err
	}
	if p.output != nil && slices.ContainsFunc(slices.Collect(maps.Keys(p.output.Found)), func(number int) bool {
		return number >= p.ledger.Next()
	}) {
		return fmt.Errorf("%s has parts that the ledger %s does not know, and new ones would replace them; "+
			"restore the ledger, or give another path", output.Path, path)
	}
	if err := p.checkLedgerUse(); err != nil {
		return err
	}
	// A job may have died after it published a part, and before it recorded that in the ledger.
	var finished []int
	if unfinished := p.ledger.Unfinished(); len(unfinished) > 0 && p.ledger.Output() != "" {
		stored, err := results.StreamParts(ctx, store, p.ledger.Output())
		if err != nil {
			return err
		}
		for _, piece := range unfinished {
			if stored[piece.Number()] {
				finished = append(finished, piece.Number())
			}
		}
	}
	hasFinished := len(finished) > 0 || len(p.ledger.Unfinished()) < p.ledger.Next()
	if hasFinished && p.ledger.Filters() != p.Config.Filters.Digest() {
		return fmt.Errorf("the ledger %s has been read with other filters, so what it has as finished may lack rows "+
			"that are wanted now; give the same filters, or start a new ledger", path)
	}
	if err := p.rewind(); err != nil {
		return err
	}
	return p.ledger.Begin(ctx, finished, output.Path, p.Config.Filters.Digest())
}

// rewind takes the ledger back to a position that the script has loaded, or forward.
func (p *pieces) rewind() error {
	saved := p.Position
	if saved == nil {
		return nil
	}
	last := p.ledger.Last(saved.Next)
	if p.ledger.Next() < saved.Next || last != "" && saved.Last != "" && last != saved.Last {
		return fmt.Errorf("the feed's state does not fit the ledger %s, which has been removed or replaced since; "+
			"restore it, or leave the state out", p.ledgerPath())
	}
	unknown := p.ledger.Rewind(func(number int) bool {
		return number >= saved.Next ||
			slices.ContainsFunc(saved.Runs, func(run plan.Run) bool { return run.First <= number && number < run.End })
	})
	if unknown > 0 {
		p.config.Warn(fmt.Sprintf("%s that came after the feed's state cannot be read again, "+
			"since their files have been replaced or forgotten", plural.Count(unknown, "piece")))
	}
	return nil
}

// canResume says whether a position's run can be taken up in its middle. If one of its files has gone, the rows of the
// others have other numbers, and so must come whole.
func (p *pieces) canResume(ctx context.Context, run plan.Run) bool {
	for number := run.First; number < run.End && run.IsPartial(); number++ {
		piece, isKnown := p.ledger.Piece(number)
		if !isKnown {
			return false
		}
		if found, err := p.config.Store.Stat(ctx, piece.Path); err != nil || found.Size != piece.Size {
			return false
		}
	}
	return run.IsPartial()
}

// checkLedgerUse makes sure that what the ledger has as finished is so for this feed.
func (p *pieces) checkLedgerUse() error {
	switch hasResults := p.ledger.Output() != ""; {
	case p.ledger.Next() == 0:
		return nil
	case hasResults && p.output == nil:
		return fmt.Errorf("the ledger %s belongs to the results in %s, and what this loop read would get none; "+
			"iterate inside feed.results(), and peek with a Feed that has no ledger",
			p.Config.Ledger, p.ledger.Output())
	case !hasResults && p.output != nil:
		return fmt.Errorf("the ledger %s has been read without results, so what it has as finished has none; "+
			"remove it or give another, and peek with a Feed that has no ledger", p.Config.Ledger)
	}
	isOwn := func(path string) bool {
		return slices.ContainsFunc(p.paths(), func(input string) bool {
			return strings.HasPrefix(path, input[:strings.IndexAny(input+"*", `*?[{\`)])
		})
	}
	if other := p.ledger.ExampleUnlessAny(isOwn); other != "" {
		p.config.Warn(fmt.Sprintf(
			"the ledger %s has only files of other paths, such as %s, so all in %s are read as new",
			p.ledgerPath(), other, p.paths()[0]))
	}
	return nil
}

// paths returns the input's paths in a form that is the same in every job.
func (p *pieces) paths() (paths []string) {
	for _, path := range p.Config.Inputs[0] {
		paths = append(paths, storage.Join(path))
	}
	return paths
}
