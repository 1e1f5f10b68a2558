package unit

import "cmp"

// Stored positions depend on these.
const (
	// Period is the number of rows after which stripes repeat.
	Period = 1 << 14
	// goldenStep is odd, so each period visits every point once. It is near Period divided by the golden ratio, so any
	// few rows in a row spread evenly over the points.
	goldenStep = 10125
)

// A Stripe keeps an even sample of a sequence of rows. Each row has a point below [Period], and the stripe keeps those
// from From on and before To. The zero Stripe keeps every row.
type Stripe struct {
	From int `json:"from"`
	To   int `json:"to"`
	// Of is set only by [OneIn]. Such a stripe cannot be divided further.
	Of int `json:"of,omitempty"`
}

// OneIn returns one of count stripes that are exactly equal: each keeps one of every count rows. Which one changes from
// group to group, so that rows which repeat a pattern are mixed too.
func OneIn(count, index int) Stripe {
	if count == 1 {
		return Stripe{}
	}
	return Stripe{From: index, To: index + 1, Of: count}
}

func pointOf(row int64) int { return int(row % Period * goldenStep % Period) }

// IsWhole says that the stripe keeps every row.
func (s Stripe) IsWhole() bool { return s.width() == Period }

func (s Stripe) width() int {
	if s == (Stripe{}) {
		return Period
	}
	return s.To - s.From
}

// Fraction is the part of the rows that the stripe keeps.
func (s Stripe) Fraction() float64 { return float64(s.width()) / float64(cmp.Or(s.Of, Period)) }

// Keeps says whether the stripe has the row with this number.
func (s Stripe) Keeps(row int64) bool {
	point := pointOf(row)
	if size := int64(s.Of); size > 0 {
		point = (int(row%size) + pointOf(row/size)*s.Of/Period) % s.Of
	}
	return s.From <= point && point < s.From+s.width()
}

// Part returns what lies between two fractions of the stripe, and false if that is nothing. Parts that meet at the
// same fraction share no row and lose none.
func (s Stripe) Part(from, to float64) (_ Stripe, hasRows bool) {
	width := float64(s.width())
	part := Stripe{From: s.From + int(from*width+0.5), To: s.From + int(to*width+0.5)}
	if part.To-part.From == Period {
		return Stripe{}, true
	}
	return part, part.From < part.To
}

// After returns the number of the row that follows the stripe's next count rows, from row on.
func (s Stripe) After(row, count int64) int64 {
	if s.IsWhole() || count == 0 {
		return row + count
	}
	periods := (count - 1) / int64(s.width())
	row += periods * Period
	for count -= periods * int64(s.width()); count > 0; row++ {
		if s.Keeps(row) {
			count--
		}
	}
	return row
}
