package unit_test

import (
	"testing"

	"github.com/treadle-ml/treadle/internal/data/unit"
)

func TestThePartsOfAStripeHaveEachOfItsRowsOnce(t *testing.T) {
	for _, whole := range []unit.Stripe{{}, {From: 100, To: 5000}, {From: 7, To: 9}} {
		for _, count := range []float64{1, 3, 7} {
			var keepers [unit.Period + 10]int
			for i := 0.0; i < count; i++ {
				part, hasRows := whole.Part(i/count, (i+1)/count)
				for row := range keepers {
					if hasRows && part.Keeps(int64(row)) {
						keepers[row]++
					}
				}
			}
			for row, times := range keepers {
				if times > 1 || (times == 1) != whole.Keeps(int64(row)) {
					t.Fatalf("%+v in %v parts: row %d is kept %d times", whole, count, row, times)
				}
			}
		}
	}
}

func TestAfterAgreesWithCountingRows(t *testing.T) {
	const first = 12345
	for _, stripe := range []unit.Stripe{{}, {From: 100, To: 130}, {From: 7, To: 8}} {
		count := int64(0)
		for row := int64(first); row < first+3*unit.Period; row++ {
			if !stripe.Keeps(row) {
				continue
			}
			count++
			if got := stripe.After(first, count); got != row+1 {
				t.Fatalf("%+v: after %d rows comes %d, and not %d", stripe, count, got, row+1)
			}
		}
	}
}
