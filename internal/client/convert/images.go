package convert

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/encode"
	"github.com/treadle-ml/treadle/internal/data/format/csv/detect"
	"github.com/treadle-ml/treadle/internal/data/format/idx"
)

const (
	mnistPixels, mnistClasses = 784, 10
	// maxClasses keeps one stray label from making every row huge.
	maxClasses = 1 << 16
)

// A plan for images decodes two features in this order, from one input or from two.
const imageAt, labelAt = 0, 1

var errNotImages = errors.New("--format csv2, --format idx and --one-hot need rows of an integer label and numbers")

func isMNIST(features []batch.Feature) bool {
	_, err := imageFeatures(features)
	return err == nil && features[0].Name == "image" && features[0].Width() == mnistPixels
}

// imageFeatures returns the image and the label of Examples that have a label and one other feature.
func imageFeatures(features []batch.Feature) ([][]batch.Feature, error) {
	at := slices.IndexFunc(features, func(feature batch.Feature) bool { return feature.Name == "label" })
	if len(features) != 2 || at < 0 {
		return nil, fmt.Errorf(`%w, so the records must have "label" and one other feature; `+
			`use --format csv or tfrecord without --one-hot`, errNotImages)
	}
	image, label := features[1-at], features[at]
	if image.Ragged || label.Ragged || image.DType == batch.String || label.DType != batch.Int64 {
		return nil, fmt.Errorf(`%w, but "label" is %s and %q is %s`,
			errNotImages, label.Python(), image.Name, image.Python())
	}
	return [][]batch.Feature{{image, label}}, nil
}

// imageColumns returns the image and the label of a table. The label is the column of that name, or else the first.
func imageColumns(columns []detect.Column, seen *detect.FullInference) ([][]batch.Feature, error) {
	at := max(0, slices.IndexFunc(columns, func(column detect.Column) bool {
		return strings.EqualFold(column.Name, "label")
	}))
	if label := columns[at]; label.DType != batch.Int64 || label.HasGaps || len(columns) == 1 {
		return nil, fmt.Errorf("%w, but %q is no such label; name the right column \"label\", or put it first",
			errNotImages, label.Name)
	}
	image, err := joinColumns("image", slices.Delete(slices.Clone(columns), at, at+1), seen)
	return [][]batch.Feature{{image, columns[at].Feature}}, err
}

func joinColumns(name string, columns []detect.Column, seen *detect.FullInference) (batch.Feature, error) {
	joined := batch.Feature{Name: name, DType: batch.Int64, Shape: []int{len(columns)}}
	for _, column := range columns {
		joined.Columns = append(joined.Columns, column.Columns...)
		switch {
		case column.HasGaps || column.DType == batch.String || column.DType == batch.Bool:
			return joined, fmt.Errorf("%w, but some cells of %q are missing or not numbers", errNotImages, column.Name)
		case column.DType == batch.Float64:
			joined.DType = batch.Float64
		case seen.HoldsBytes():
			joined.DType = batch.Uint8
		}
	}
	return joined, nil
}

// planJoinedText makes the plan for the CSV of TensorFlowOnSpark 1, which has a folder of images and one of labels.
func (c *conversion) planJoinedText(ctx context.Context, work *plan, images, labels *profile) error {
	for i, seen := range []*profile{images, labels} {
		name := []string{"image", "label"}[i]
		if seen.text == nil {
			return fmt.Errorf("the folder %ss holds TFRecords, but images and labels pair up only as CSV; "+
				"convert each folder by itself", name)
		}
		columns, _, err := seen.text.Columns(func(string) bool { return false })
		if err != nil {
			return err
		}
		feature, err := joinColumns(name, columns, seen.text)
		if err != nil {
			return fmt.Errorf("some cells in the folder %ss are missing or not numbers; convert each folder by itself",
				name)
		}
		work.features = append(work.features, []batch.Feature{feature})
	}
	return c.planImages(ctx, work)
}

// planImages adds the outputs to a plan that decodes an image and a label.
func (c *conversion) planImages(ctx context.Context, work *plan) (err error) {
	read := slices.Concat(work.features...)
	image := batch.Feature{Name: "image", DType: read[imageAt].DType, Shape: []int{read[imageAt].Width()}}
	label := batch.Feature{Name: "label", DType: batch.Int64}
	classes := 0
	if c.wantsOneHot() || read[labelAt].Width() > 1 {
		classes, err = c.countClasses(ctx, work)
		if err != nil {
			return err
		}
	}
	fillLabel := fillNumber
	if c.wantsOneHot() {
		label.Shape, fillLabel = []int{classes}, fillOneHot
	}
	work.isImages = true
	work.outputs = make([]output, 2)
	images, labels := &work.outputs[0], &work.outputs[1]
	switch {
	case c.Format == IDX:
		*images, *labels = c.arrayOutput("images", imageShape(read[imageAt])), c.arrayOutput("labels", nil)
		images.fill, labels.fill = fillImage, fillLabel
	case c.Format == CSV && c.wantsOneHot():
		label.DType = batch.Float32
		*images, err = c.newOutput("images", []batch.Feature{image}, false)
		if err == nil {
			*labels, err = c.newOutput("labels", []batch.Feature{label}, false)
		}
		images.fill, labels.fill = fillImage, fillLabel
	default:
		*images, err = c.newOutput("", []batch.Feature{label, image}, false)
		work.outputs = work.outputs[:1]
		images.fill = func(into *batch.Builder, from []batch.Values, row int) error {
			return errors.Join(fillLabel(into, from, row), fillImage(into, from, row))
		}
		if c.Format == TFRecord {
			images.check = c.floatCheck(read[:1], "")
		}
	}
	return err
}

func fillImage(into *batch.Builder, from []batch.Values, row int) error {
	column, pixels := &into.Columns[len(into.Columns)-1], &from[imageAt]
	first, end := pixels.Row(row)
	if column.DType == pixels.DType {
		image := pixels.Raw(first, end)
		copy(column.Data[row*len(image):], image)
		return nil
	}
	for index := first; index < end; index++ {
		value, isWhole := numberAt(pixels, index)
		if !isWhole || value < 0 || value > math.MaxUint8 {
			return fmt.Errorf("pixel %d is not an integer from 0 to 255, so it does not fit the bytes of an IDX file",
				index-first)
		}
		column.Data[index] = uint8(value)
	}
	return nil
}

// imageShape returns a square for a flat row of pixels, if their number allows that.
func imageShape(image batch.Feature) []int {
	if side := int(math.Sqrt(float64(image.Width()))); len(image.Shape) < 2 && side*side == image.Width() {
		return []int{side, side}
	}
	return image.Shape
}

// arrayOutput writes one IDX file of bytes for each set, under MNIST's names.
func (c *conversion) arrayOutput(content string, shape []int) output {
	features := []batch.Feature{{Name: content, DType: batch.Uint8, Shape: shape}}
	return output{
		features: features,
		path: func(of set, _ int) string {
			prefix := strings.Replace(of.name+"-", "test-", "t10k-", 1)
			return fmt.Sprintf("%s%s-idx%d-ubyte", strings.TrimPrefix(prefix, "-"), content, 1+len(shape))
		},
		open: func(of set, file io.Writer) (io.WriteCloser, error) {
			header := idx.Header{Type: idx.Uint8, Items: of.rows, Shape: shape}
			return encode.NewRecordWriter(file, c.Compression, header.Append(nil))
		},
		encode: func(dst, finished []byte, from, to int) ([]byte, error) {
			width := features[0].Width()
			return append(dst, batch.ValuesOf(features, finished)[0].Raw(from*width, to*width)...), nil
		},
	}
}
