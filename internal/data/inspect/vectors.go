package inspect

import (
	"fmt"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

// minVectorColumns is the shortest run that a user would not spell out column by column.
const minVectorColumns = 16

// asVectors joins each long run of unnamed number columns of one type into a feature.
func asVectors(features []batch.Feature) (joined []batch.Feature) {
	for len(features) > 0 {
		first, run := features[0], 0
		for run < len(features) && continuesRun(first, features[run], run) {
			run++
		}
		if run < minVectorColumns {
			joined = append(joined, first)
			features = features[1:]
			continue
		}
		start := first.Columns[0].Index
		vector := batch.Feature{
			Name: fmt.Sprintf("columns_%d_to_%d", start, start+run-1), DType: first.DType, Shape: []int{run},
		}
		for _, each := range features[:run] {
			vector.Columns = append(vector.Columns, each.Columns[0])
			if each.Default != nil {
				vector.Default = each.Default
			}
		}
		joined = append(joined, vector)
		features = features[run:]
	}
	return joined
}

func continuesRun(first, next batch.Feature, distance int) bool {
	return next.DType == first.DType && next.DType != batch.String &&
		len(next.Columns) == 1 && next.Columns[0] == batch.Source{Index: first.Columns[0].Index + distance}
}
