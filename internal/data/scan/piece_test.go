package scan_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/internal/data/unit"
)

// storedPieces is the rule that ledgers and results rely on, written without any search for a boundary.
func storedPieces(data kind, content string, rows []string, cut unit.Cut) [][]string {
	pieces := make([][]string, cut.Pieces)
	end, counted := len(data.header), 0
	for _, row := range rows {
		start := end + strings.Index(content[end:], row)
		end = start + len(row)
		place := counted
		counted += len(row) + 1
		switch {
		case cut.ByRange && data.options.Format != "":
			place = start
		case cut.ByRange: // a row of text goes by the line end before it
			place = max(strings.LastIndexAny(content[:start], "\r\n")-len(data.header), 0)
		}
		index := min(place/int(cut.Step), cut.Pieces-1)
		pieces[index] = append(pieces[index], row)
	}
	return pieces
}

func TestPiecesKeepTheirStoredRows(t *testing.T) {
	for _, data := range kinds {
		folder := t.TempDir()
		for seed := range *seeds/2 + 1 {
			random, config := rand.New(rand.NewPCG(seed, 3)), data.config()
			content := data.write(random, 5+random.IntN(100), false)
			file := store(t, folder, content)
			cut := unit.Uncut(file)
			cut.Pieces, cut.ByRange = 2+random.IntN(20), data.isPlain && random.IntN(2) == 0
			cut.Step = max(file.Size/int64(cut.Pieces), 1)
			config.SplitFiles, config.BlockBytes = cut.ByRange && seed%2 == 0, pick(random, 1, 1, 4<<10)
			cursor := newPeer(config, file, newBoard(file, random)).NewCursor()
			for index, want := range storedPieces(data, content, readAlone(t, config, file).rows, cut) {
				if random.IntN(4) == 0 { // another worker has it
					continue
				}
				got := read(t, cursor, unit.Piece{Cut: cut, Index: index}.Unit())
				if got.err != nil || !slices.Equal(got.rows, want) {
					t.Fatalf("%s, seed %d, piece %d: got %q and %v; want %q",
						data.name, seed, index, got.rows, got.err, want)
				}
			}
			cursor.Close()
		}
	}
}

func TestPiecesByRangeSkipARecordThatIsCutShort(t *testing.T) {
	config, content := kindNamed("records").config(), strings.Repeat(record("four"), 30)
	config.SplitFiles, config.MaxBadRows = true, 1
	file := store(t, t.TempDir(), content[:len(content)-1])
	cut := unit.Uncut(file)
	cut.Pieces, cut.Step, cut.ByRange = 3, 200, true
	cursor := newReader(config, file).NewCursor()
	defer cursor.Close()
	for index, want := range []struct{ rows, bad int }{{10, 0}, {9, 1}} {
		got := read(t, cursor, unit.Piece{Cut: cut, Index: index + 1}.Unit())
		if got.err != nil || len(got.rows) != want.rows || got.bad != want.bad {
			t.Errorf("piece %d: got %+v; want %+v", index+1, got, want)
		}
	}
}
