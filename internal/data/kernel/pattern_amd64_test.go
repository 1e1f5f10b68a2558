package kernel

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

func cellsOf(cells []string) Cells {
	places := []uint32{math.MaxUint32}
	for _, cell := range cells {
		places = append(places, places[len(places)-1]+1+uint32(len(cell)))
	}
	return Cells{Before: places[:len(cells)], Ends: places[1:]}
}

// printedRow has one whole digit in each cell, or in its mantissa. Some lie midway between two floats.
func printedRow(random *rand.Rand, verbs []string) []string {
	cells := make([]string, len(verbs))
	for i, verb := range verbs {
		value := float32(random.Float64()*16 - 8)
		if strings.ContainsAny(verb, "eE") {
			value *= float32(math.Pow10(random.IntN(84) - 46))
		}
		next := math.Nextafter32(value, 0)
		exact := []float64{float64(value), (float64(value) + float64(next)) / 2, 0, 1e-17, 1}[random.IntN(5)]
		cells[i] = fmt.Sprintf(verb, big.NewFloat(max(min(exact, math.MaxFloat32), -math.MaxFloat32)))
	}
	return cells
}

func TestRowsOfAKnownPatternAreCorrectlyRoundedOrDeclined(t *testing.T) {
	if best == portable {
		t.Skip("this CPU has no such kernel")
	}
	random := rand.New(rand.NewPCG(6, 6))
	choices := []string{"%.18e", "%.15E", "%.14e", "%.6e", "%.0e", "%.0f", "%.6f", "%.15f", "%.18f"}
	for range 20000 {
		verbs := make([]string, 1+random.IntN(70))
		for i := range verbs {
			verbs[i] = choices[random.IntN(len(choices))]
		}
		first := printedRow(random, verbs)
		var learnt RowPattern
		if !learnt.Learn(atEdges(strings.Join(first, ","), "5")[0], cellsOf(first), '.') {
			t.Fatalf("%q has no pattern", first)
		}
		text := []byte(strings.Join(printedRow(random, verbs), ","))
		change, at := random.IntN(6), random.IntN(len(text))
		switch change {
		case 0:
			text[at] = "09/:.,+-eE* \xb0"[random.IntN(13)]
		case 1:
			text = text[:at]
		case 2:
			text = []byte(string(text[:at+1]) + string("0-,"[random.IntN(3)]) + string(text[at+1:]))
		}
		cells := strings.Split(string(text), ",")
		for _, placed := range atEdges(string(text), []string{"-", "5", ",1"}[random.IntN(3)]) {
			ends, out := make([]uint32, len(verbs)+Slack), roomFor[float32](len(verbs), Slack)
			hasDeclined, isTaken := learnt.Read(placed, ends, out)
			if !isTaken && change > 2 || isTaken && fmt.Sprint(ends[:len(verbs)]) != fmt.Sprint(cellsOf(cells).Ends) {
				t.Fatalf("%q after %q: taken %v, with ends %v", text, first, isTaken, ends)
			}
			for i := 0; isTaken && i < len(out); i++ {
				want, err := strconv.ParseFloat(cells[i], 32)
				isRight := err == nil && math.Float32bits(out[i]) == math.Float32bits(float32(want))
				if !isRight && (!hasDeclined || !math.IsNaN(float64(out[i]))) {
					t.Fatalf("%q in %q: got %v, want %v, %v", cells[i], text, out[i], want, err)
				}
			}
		}
	}
}
