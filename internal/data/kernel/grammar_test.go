package kernel

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

var ruleForms = [columnRules]*regexp.Regexp{
	HoldsNumber:  regexp.MustCompile(`^(-?\d{1,18}(\.\d*)?([eE][-+]?[01]?\d)?)?$`),
	HoldsInteger: regexp.MustCompile(`^-?\d*$`),
	HoldsShort:   regexp.MustCompile(`^-?\d{0,9}([.eE]|$)`),
	HoldsAlways:  regexp.MustCompile(`.`),
}

func TestAGrammarAcceptsExactlyTheRowsThatKeepItsRules(t *testing.T) {
	random, accepted := rand.New(rand.NewPCG(6, 6)), 0
	cells := []string{
		"", "", "", "0", "-7", "123456789", "-1234567890", "123456789012345678", "1.", "-0.25", "1e5", "2.5E-19", "1e+00",
		"-1.234567890123456789e-01", "é", "1234567890123456789", "1e20", "-", ".5", strings.Repeat("9", 70),
		"0." + strings.Repeat("3", 40),
	}
	const rounds = 30_000
	for range rounds {
		row, choices := make([]string, 1+random.IntN(1<<random.IntN(8))), cells[:1+random.IntN(len(cells))]
		grammar, changed := NewGrammar(len(row)), random.IntN(2*len(row))
		isRight, isShort := true, true
		for column := range row {
			cell := choices[random.IntN(len(choices))]
			row[column] = cell
			if at := random.IntN(len(cell) + 1); column == changed {
				row[column] = cell[:at] + string("01299.eE-+ /:\","[random.IntN(15)]) + cell[min(at+random.IntN(2), len(cell)):]
				isRight = isRight && !strings.ContainsAny(row[column], `",`)
			}
			for rule, form := range ruleForms {
				if random.IntN(2) == 0 && (form.MatchString(cell) && ruleForms[HoldsNumber].MatchString(cell) ||
					column == changed) {
					grammar.Add(column, ColumnRule(rule))
					isRight = isRight && form.MatchString(row[column]) && ruleForms[HoldsNumber].MatchString(row[column])
					isShort = isShort && len(row[column]) <= 27
				}
			}
		}
		text := strings.Join(row, string(",|"[random.IntN(2)]))
		for _, placed := range atEdges(text, []string{"7", ",", `"`, "\xff", "e5,", ".5"}[random.IntN(6)]) {
			got, isASCII := grammar.Accepts(placed, marks)
			if got && (!isRight || isASCII != (len([]rune(text)) == len(text) && !strings.ContainsRune(text, 0xfffd))) ||
				!got && isRight && isShort && best != portable {
				t.Fatalf("%q under %b: got %t, %t", text, grammar.masks, got, isASCII)
			}
			if got {
				accepted++
			}
		}
	}
	if best != portable && (accepted < rounds || accepted > rounds*19/10) {
		t.Errorf("%d rows of %d were accepted", accepted, 2*rounds)
	}
}
