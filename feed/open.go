package feed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"golang.org/x/text/transform"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/format/csv"
	"github.com/treadle-ml/treadle/internal/data/format/example"
	"github.com/treadle-ml/treadle/internal/data/partition"
	"github.com/treadle-ml/treadle/tfrecord"
)

// headBytes is one more than a sniff needs, which shows whether the file goes on.
const headBytes = csv.SampleBytes + 1

// An input is one of a feed's lists of paths, with the features that come from it.
type input struct {
	*origin
	features []batch.Feature
	isJoined bool
	// keys are the partition columns that have been inferred.
	keys []string
	// yardstick is the first CSV file that was opened. Where columns go by index, the rest must be like it.
	yardstick atomic.Pointer[file]
}

func newInputs(wanted *spec) (inputs []*input) {
	for i, paths := range wanted.Inputs {
		features, isJoined := wanted.Features, len(wanted.Joined) > 0
		if isJoined && len(features) > 0 {
			features = features[i : i+1]
		}
		inputs = append(inputs, newInput(paths, features, isJoined))
	}
	return inputs
}

// An origin is an input's paths, with what is known of their files whatever the features are.
type origin struct {
	paths []string
	table *partition.Table
	// first is the first file of data that was opened. One with another kind of name is compared with it.
	first atomic.Pointer[glimpse]
	// alike are the kinds that have passed that comparison, and cleared those that a listing has shown to be no side files.
	alike, cleared kindSet

	mu sync.Mutex
	// listedKeys are those of all the files' folders, once a file has been found to lack a column.
	listedKeys []string
	isListed   bool
}

func newInput(paths []string, features []batch.Feature, isJoined bool) *input {
	shared := &origin{paths: paths, table: partition.NewTable(paths)}
	return &input{origin: shared, features: features, isJoined: isJoined, keys: partitionKeys(features)}
}

// reading gives the same paths with other features, and no yardstick.
func (in *input) reading(features []batch.Feature) *input {
	return &input{origin: in.origin, features: features, keys: in.keys}
}

// An openFile is a file whose form is known, and whose content has been read only as far as that took.
type openFile struct {
	*file
	head []byte
	rest io.Reader
	// end is why the rest has ended, if it has.
	end error
	// isAsStored says that offsets in the content are offsets in the file.
	isAsStored bool
	closers    []io.Closer
}

// open takes the file's listed size, and how much of it is likely to be read, or 0 for all.
func (r reader) open(ctx context.Context, from *input, path string, size, expected int64) (*openFile, error) {
	opened, err := r.openHead(ctx, from, path, size, expected)
	if opened == nil {
		return nil, err
	}
	err = r.screen(ctx, opened, size, from, err)
	if err != nil {
		opened.close()
		return nil, err
	}
	return opened, nil
}

// openHead also returns a file whose form is at fault, which has to be closed all the same.
func (r reader) openHead(ctx context.Context, from *input, path string, size, expected int64) (*openFile, error) {
	stored, err := r.openStored(ctx, path, 0, expected)
	if err != nil {
		return nil, err
	}
	opened := &openFile{file: &file{path: path}, closers: []io.Closer{stored}}
	plain, compressed, err := codec.Decompress(stored, path)
	if err != nil {
		opened.end = err
	} else {
		opened.rest, opened.isAsStored, opened.closers = plain, !compressed, []io.Closer{plain, stored}
		if compressed {
			opened.rest = timedDecompressor{plain, stored}
		}
		opened.readHead(int(min(size+1, headBytes))) // a small file needs no large buffer
		opened.readHead(headBytes)
	}
	err = from.findFolders(opened.file)
	if err == nil {
		err = r.recognise(ctx, opened, from)
	}
	if err == nil {
		err = from.check(opened.file)
	}
	return opened, err
}

func (f *openFile) readHead(size int) {
	if f.end == nil && len(f.head) < size {
		longer := make([]byte, size)
		filled := copy(longer, f.head)
		more, err := codec.Fill(f.rest, longer[filled:])
		f.head, f.end = longer[:filled+more], err
	}
}

// content returns all of the file's content from an offset in its head.
func (f *openFile) content(offset int) io.Reader {
	if f.end != nil {
		return io.MultiReader(bytes.NewReader(f.head[offset:]), failingReader{f.end})
	}
	return io.MultiReader(bytes.NewReader(f.head[offset:]), f.rest)
}

type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) { return 0, r.err }

func (f *openFile) close() {
	for _, closer := range f.closers {
		_ = closer.Close() // it was only read
	}
	f.closers = nil
}

func isTruncation(err error) bool {
	corrupt, isCorrupt := errors.AsType[codec.CorruptError](err)
	return isCorrupt && corrupt.Truncated()
}

// failure is what has gone wrong in reading the head. What precedes a truncation can still be read.
func (f *openFile) failure() error {
	if f.end == nil || f.end == io.EOF || isTruncation(f.end) { //nolint:errorlint // a wrapped EOF is a fault
		return nil
	}
	if _, isCorrupt := errors.AsType[codec.CorruptError](f.end); isCorrupt {
		return &dataError{f.path + ", byte 0", f.end}
	}
	return f.end
}

func (r reader) recognise(ctx context.Context, f *openFile, from *input) error {
	if err := f.failure(); err != nil {
		return err
	}
	format := r.spec.Format
	_, notRecord := tfrecord.RecordSize(f.head)
	if notRecord != nil {
		if err := refuseForeign(f.path, f.head); err != nil {
			return &dataError{f.path, noTableError{err}}
		}
	}
	// Whatever is left of a stream that is cut short so early is damage in either format.
	isStub := isTruncation(f.end) && errors.Is(notRecord, tfrecord.ErrTruncated)
	if format == "" && errors.Is(notRecord, tfrecord.ErrLength) && looksBinary(f.head) {
		// The checksum of its payload can vouch for a first record whose header is damaged.
		if size, _ := new(example.Framer).Skip(f.head, f.end != nil); size > 0 {
			format = tfrecordFormat
		}
	}
	if format == tfrecordFormat || format == rawFormat || format == "" && (notRecord == nil || isStub) {
		f.form = recordForm{raw: format == rawFormat}
		return nil
	}
	if notRecord == nil {
		return &dataError{f.path, noTableError{errors.New(`this is a TFRecord file, but format="csv"`)}}
	}
	options := r.spec.ForFile(f.path, f.head, r.spec.Inferred)
	if transcoder := csv.Transcoder(f.head, options); transcoder != nil {
		f.rest, f.head, f.end, f.isAsStored = transform.NewReader(f.content(0), transcoder), nil, nil, false
		f.readHead(headBytes)
	}
	if err := refuseNonTable(f.head); err != nil && format == "" {
		return &dataError{f.path, noTableError{err}}
	}
	f.countsLines = true
	return r.sniff(ctx, f, from, options)
}

// sniff reads as much of a CSV file as it takes to know its form.
func (r reader) sniff(ctx context.Context, f *openFile, from *input, options csv.Options) (err error) {
	for {
		if err := f.failure(); err != nil {
			return err
		}
		head := f.head
		if isTruncation(f.end) {
			head = head[:bytes.LastIndexAny(head, "\r\n")+1]
		}
		f.form, err = sniffPartition(f.file, from.features, func(features []batch.Feature) (form, error) {
			if from.isJoined {
				return sniffInput(head, f.end != nil, options, features)
			}
			return csv.Sniff(head, f.end != nil, options, features)
		})
		if r.adoptMissingKey(ctx, f.file, from, err) {
			continue
		}
		atLine, hasLine := errors.AsType[*csv.LineError](err)
		switch {
		case err == nil:
			if text, _ := textOf(f.form); text.TitleLines() > 0 {
				r.notices.tell("title", 1,
					fmt.Sprintf("%s: what is above line %d is taken for a title, as with skip_rows=%d",
						f.path, text.TitleLines()+1, text.TitleLines()))
			}
			return nil
		case errors.Is(err, csv.ErrShortSample):
			f.readHead(2*len(f.head) - 1)
		case isTruncation(f.end):
			return f.errorAt(1, f.end)
		case hasLine:
			return f.errorAt(atLine.Line, atLine.Cause)
		default:
			return &dataError{f.path, f.withNearestKey(err)}
		}
	}
}

// scan frames the file from its start.
func (f *openFile) scan(r reader, size int64) *scanner {
	s := &scanner{
		reader: r, file: f.file, source: f.content(0), framer: example.NewFramerAt(0), blockBytes: r.spec.sizes.block,
	}
	if text, isText := textOf(f.form); isText {
		s.source, s.framer = f.content(text.Body()), text.NewFramer()
	}
	if f.end != nil {
		size = int64(len(f.head))
	}
	if f.end != nil || f.isAsStored && size >= int64(len(f.head)) {
		s.firstBytes = int(min(size+1, int64(s.blockBytes))) // one more, to meet the end at once
	}
	return s
}

func (in *input) check(opened *file) error {
	own, isText := textOf(opened.form)
	if !isText || own.Empty() || in.yardstick.CompareAndSwap(nil, opened) {
		return nil
	}
	first := in.yardstick.Load()
	other, _ := textOf(first.form)
	features := in.features
	if _, isWhole := opened.form.(wholeRowForm); isWhole {
		features = withEveryColumn(features[0])
	}
	if err := own.Mismatch(other, features); err != nil {
		return &dataError{
			opened.path + " and " + first.path,
			fmt.Errorf("%w, so an index cannot pick the same column in both; pick columns by name, or read the files apart", err),
		}
	}
	return nil
}
