package convert

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/format/idx"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/text/plural"
	"github.com/treadle-ml/treadle/tfrecord"
)

// If there are up to fewFiles files, each is opened to see whether it is IDX. Among more, only those are opened
// whose names suggest it.
const fewFiles = 16

var arrayName = regexp.MustCompile(`(?i)idx\d|ubyte|\.idx(\.|$)`)

// An array is an IDX file, by itself or in a zip.
type array struct {
	idx.Header
	path string
	// open gives its bytes as they are stored, which may be compressed.
	open func(context.Context) (io.ReadCloser, error)
}

// findArrays returns the IDX files among the sources. It returns none if they are in another format.
func (c *conversion) findArrays(ctx context.Context, files []storage.Info) (arrays []array, _ error) {
	if c.Reading.Format != "" {
		return nil, nil
	}
	var zips, others []storage.Info
	for _, file := range files {
		candidate := array{path: file.Path, open: func(ctx context.Context) (io.ReadCloser, error) {
			return c.store.Open(ctx, file.Path)
		}}
		found := otherContent
		if name := file.Name(); len(files) <= fewFiles || arrayName.MatchString(name) || path.Ext(name) == ".zip" {
			var err error
			found, err = candidate.sniff(ctx)
			if err != nil {
				return nil, err
			}
		}
		switch found {
		case arrayContent:
			arrays = append(arrays, candidate)
		case zipContent:
			zips = append(zips, file)
		default:
			others = append(others, file)
		}
	}
	// TensorFlowOnSpark's guide leaves the zip beside the files that are in it.
	hasLoose := len(arrays) > 0
	for _, file := range zips {
		if hasLoose && !slices.Contains(c.Sources, file.Path) {
			others = append(others, file)
			continue
		}
		members, err := c.arraysInZip(ctx, file)
		if err != nil {
			return nil, err
		}
		arrays = append(arrays, members...)
	}
	if len(arrays) == 0 || len(others) == 0 {
		return arrays, nil
	}
	isNamed := func(file storage.Info) bool { return slices.Contains(c.Sources, file.Path) }
	if at := slices.IndexFunc(others, isNamed); at >= 0 {
		return nil, fmt.Errorf("%s is an IDX file, but %s is not, or is damaged at its start; convert them apart",
			arrays[0].path, others[at].Path)
	}
	c.warn(fmt.Sprintf("only the IDX files are converted, which leaves out %s, such as %s",
		plural.Count(len(others), "file"), others[0].Path))
	return arrays, nil
}

type content int

const (
	otherContent content = iota
	arrayContent
	zipContent
)

// sniff says what kind of file this is, and reads its IDX header if it has one. A file that is named like IDX is
// damaged without one.
func (a *array) sniff(ctx context.Context) (content, error) {
	stored, err := a.open(ctx)
	if err != nil {
		return otherContent, err
	}
	defer stored.Close() //nolint:errcheck // it was only read
	head, filled := make([]byte, 64), 0
	plain, _, err := codec.Decompress(stored, a.path)
	if err == nil {
		filled, err = codec.Fill(plain, head)
	}
	head = head[:filled]
	if _, notRecord := tfrecord.RecordSize(head); notRecord == nil {
		return otherContent, nil
	}
	if bytes.HasPrefix(head, []byte("PK\x03\x04")) || bytes.HasPrefix(head, []byte("PK\x05\x06")) {
		return zipContent, nil
	}
	if !idx.Starts(head) && !strings.HasSuffix(a.name(), "ubyte") {
		return otherContent, nil
	}
	if err == nil || err == io.EOF { //nolint:errorlint // a wrapped EOF is a fault
		a.Header, err = idx.ReadHeader(bytes.NewReader(head))
	}
	if err != nil {
		return otherContent, fmt.Errorf("%s: %w", a.path, err)
	}
	return arrayContent, nil
}

// name returns the file's name without the suffix of any compression.
func (a *array) name() string {
	name := path.Base(a.path)
	if codec.HasSuffix(name) {
		return strings.TrimSuffix(name, path.Ext(name))
	}
	return name
}

func (c *conversion) planArrays(ctx context.Context, arrays []array) (*plan, error) {
	pairs, err := pairUp(arrays)
	if err != nil {
		return nil, err
	}
	names, err := nameSets(pairs)
	if err != nil {
		return nil, err
	}
	first := pairs[0]
	work := &plan{features: [][]batch.Feature{{first[imageAt].Feature("image")}, {first[labelAt].Feature("label")}}}
	for i, each := range pairs {
		for role, file := range each {
			if !file.isLike(first[role].Header) {
				return nil, fmt.Errorf("the items of %s and %s differ in their shape or type; convert them apart",
					first[role].path, file.path)
			}
		}
		work.sets = append(work.sets,
			set{name: names[i], rows: each[imageAt].Items, inputs: []input{each[imageAt].stream, each[labelAt].stream}})
	}
	slices.SortFunc(work.sets, func(a, b set) int { return compareSets(a.name, b.name) })
	return work, c.planImages(ctx, work)
}

func (a *array) isLike(other idx.Header) bool {
	return a.Type == other.Type && slices.Equal(a.Shape, other.Shape)
}
