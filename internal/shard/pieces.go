package shard

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/encode"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/internal/shard/ledger"
	"github.com/treadle-ml/treadle/internal/shard/plan"
	"github.com/treadle-ml/treadle/internal/shard/results"
)

// pieces is the storage behind a supply: where its pieces come from, and where it is recorded that they are finished.
type pieces struct {
	core.Supply
	config   Config
	lifetime context.Context
	cancel   context.CancelFunc

	// These do not change once the supply is open. output is nil without results, and ledger for a fixed input, whose
	// parts show what is finished. failure is why a new master could not open them again.
	output  *results.Folder
	ledger  *ledger.Ledger
	failure error
}

// newPieces is called under the lock.
func (c *Coordinator) newPieces(supply core.Supply) *pieces {
	made := &pieces{Supply: supply, config: c.config}
	if supply.Config.Watch && made.ledgerPath() == "" {
		made.ledger = ledger.InMemory()
	}
	made.lifetime, made.cancel = context.WithCancel(c.lifetime)
	c.supplies[supply.Number] = made
	return made
}

func (p *pieces) ledgerPath() string {
	if p.Config.Watch && p.Config.Output.Path != "" {
		return cmp.Or(p.Config.Ledger, p.Config.Output.OwnLedger())
	}
	return p.Config.Ledger
}

func (p *pieces) names() results.Names {
	if p.output == nil {
		return results.Names{}
	}
	return p.output.Names
}

// openAndRefill opens a supply, and adds pieces to it for as long as files arrive.
func (c *Coordinator) openAndRefill(from *pieces) {
	runs, next, err := from.open(from.lifetime)
	c.change(func() {
		if err == nil {
			c.state.Supplied(from.Number, from.names(), runs, next)
		}
		if err != nil || from.ledger == nil {
			c.state.Filled(from.Number, err)
		}
	})
	if err == nil && from.ledger != nil {
		c.refill(from)
	}
}

func (c *Coordinator) refill(from *pieces) {
	var stop <-chan struct{}
	if from.IsStoppable {
		stop = c.stopping.Done()
	}
	err := from.watch(from.lifetime, stop, func(more plan.Run) {
		c.change(func() { c.state.Supplied(from.Number, from.names(), []plan.Run{more}, more.End) })
	})
	c.change(func() { c.state.Filled(from.Number, err) })
}

// piece returns a piece, unless the ledger has it as finished or its file has been replaced.
func (p *pieces) piece(number int) (unit.Piece, bool) {
	if p.ledger != nil {
		return p.ledger.Piece(number)
	}
	files := p.output.Manifest.Files
	next, _ := slices.BinarySearchFunc(files, number+1, func(file unit.Cut, n int) int { return file.First - n })
	return unit.Piece{Cut: files[next-1], Index: number - files[next-1].First}, true
}

// pieceBytes is 0 unless the piece is an open stream's. The state calls it, under the lock.
func (c *Coordinator) pieceBytes(supply, number int) float64 {
	from := c.supplies[supply]
	if from == nil || from.ledger == nil {
		return 0
	}
	piece, isKnown := from.piece(number)
	switch {
	case !isKnown:
		return 0
	case codec.HasSuffix(piece.Path):
		return piece.Unit().Bytes() * unit.Inflation
	}
	return piece.Unit().Bytes()
}

// splitOf gives each file of a lease a lane, so that a shuffle mixes them.
func (p *pieces) splitOf(lease *core.Lease) plan.Split {
	split := plan.Split{Window: p.Config.Window, Seed: plan.SeedOf(lease.Source.Seed, 0, lease.Run.First)}
	for number := lease.Run.First; number < lease.Run.End && p.failure == nil; number++ {
		piece, isKnown := p.piece(number)
		switch last := len(split.Lanes) - 1; {
		case !isKnown:
		case last >= 0 && split.Lanes[last][0].Piece.First == piece.First:
			split.Lanes[last] = append(split.Lanes[last], piece.Unit())
		default:
			split.Lanes = append(split.Lanes, []unit.Unit{piece.Unit()})
		}
	}
	return split
}

// store makes a write. It goes on even if the member that has caused it gives up.
func (c *Coordinator) store(write core.Store) (err error) {
	c.mu.Lock()
	to := c.supplies[write.Supply]
	c.mu.Unlock()
	if to != nil {
		err = to.failure
		if err == nil && to.ledger != nil && len(write.Finished) > 0 {
			err = to.ledger.Finish(c.lifetime, write.Finished)
		}
		if err == nil && write.MarksComplete {
			err = to.output.MarkComplete(c.lifetime)
		}
	}
	c.change(func() { c.state.Stored(write, err) })
	return err
}

// retract takes back the finished pieces that a member names as it leaves, before they are queued again. It tells the
// ledger before it removes a part, since a part that the ledger has as finished is never made again.
func (c *Coordinator) retract(task int, request core.Request) (err error) {
	c.mu.Lock()
	from := c.supplies[c.state.SupplyOf(task, request)]
	c.mu.Unlock()
	if from == nil || from.Config.Output.Path == "" {
		return nil
	}
	retracted := request.Leave.Retracted
	err = from.failure
	if err == nil && from.ledger != nil {
		err = from.ledger.Reopen(c.lifetime, retracted)
	}
	for i := 0; i < len(retracted) && err == nil; i++ {
		err = from.output.Retract(c.lifetime, retracted[i].Number())
	}
	if err != nil {
		c.change(func() { c.state.Filled(from.Number, err) })
	}
	return err
}

// agreeOnSchema returns the schema of a member's results, which is the first that any member has proposed.
func (c *Coordinator) agreeOnSchema(ctx context.Context, task int, request core.Request) ([]encode.Column, error) {
	c.mu.Lock()
	to := c.supplies[c.state.SupplyOf(task, request)]
	c.mu.Unlock()
	if to == nil || to.output == nil && to.failure == nil {
		return nil, errClosed
	}
	if to.failure != nil {
		return nil, to.failure
	}
	return to.output.Schema(ctx, request.Schema)
}

// resultsJob tells the results of one iteration from those of the job's others.
func (p *pieces) resultsJob() string { return fmt.Sprintf("%s/%d", p.config.Job, p.Iteration) }
