package feed

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

func TestJoinedInputs(t *testing.T) {
	t.Parallel()
	images := func(from, to int) (text string) {
		for id := from; id < to; id++ {
			text += fmt.Sprintf("%d,%d,%s\n", id, -id, strings.Repeat("0", 1+id%50))
		}
		return text
	}
	labels := func(from, to int) (text string) {
		for id := from; id < to; id++ {
			text += fmt.Sprintln(id)
		}
		return text
	}
	join := func(parts ...string) spec {
		request := writeParts(t)
		request.Inputs, request.Joined = [][]string{{t.TempDir()}, {t.TempDir()}}, []string{"label", "image"}
		request.Features = []batch.Feature{
			{Name: "label", DType: batch.Int32}, {Name: "image", DType: batch.Int32, Shape: []int{3}},
		}
		for i, part := range parts {
			writeFile(t, request.Inputs[i%2][0], fmt.Sprint("part-", i/2),
				compress([]string{"", "gzip", "zstd"}[i%3], []byte(part)))
		}
		return request
	}

	request := join(labels(0, 3000), images(0, 3000), "", "", "label\n"+labels(3000, 3005)+"x\n", images(3000, 3006))
	request.Shuffle, request.MaxBadRows = true, 1
	batches := slices.Concat(iterateTogether(t, startTunedServices(t, 3, sizes{1, 1}), request)...)
	var ids []int64
	for _, tensors := range batches {
		for row, label := range tensors[0] {
			ids = append(ids, label.(int64))
			if tensors[1][3*row] != label || tensors[1][3*row+1] != -label.(int64) {
				t.Fatalf("label %d is beside image %v", label, tensors[1][3*row:3*row+3])
			}
		}
	}
	slices.Sort(ids)
	if !isCounting(ids, 3005, 1) {
		t.Errorf("got %d rows, or the wrong ones", len(ids))
	}

	for want, request := range map[string]spec{
		"part-0, line 10: this row has no partner":                join(labels(0, 9), images(0, 10)),
		`line 2: feature "image", column 0: the value is missing`: join("5\n6\n\n", "1,2,3\n,,\n4,5,6\n"),
		`column 0 is "`:                              join("5\n", "a,b,c\n1,2,3\n", "6\n", "b,a,c\n2,1,3\n"),
		"ends after 9 rows":                          join(labels(0, 10), images(0, 9)),
		"need the same number of files":              join(labels(0, 9), images(0, 9), labels(9, 10)),
		`line 3: feature "image", column 1: "x" is`:  join(labels(0, 3), images(0, 2)+"2,x,0\n"),
		"has shape [3], but the rows have 4 cells":   join(labels(0, 1), "1,2,3,4\n"),
		`"label" has shape [], but the rows have 10`: join(strings.Repeat("0.0,", 9)+"1.0\n", images(0, 1)),
	} {
		if _, err := iterate(startServices(t, 1)[0], request); !strings.HasPrefix(fmt.Sprint(err), "data error") ||
			!strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
