package scan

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

// An Input is one of a feed's lists of paths, with the features that come from it.
type Input struct {
	*inputPaths
	features []batch.Feature
	isJoined bool
	// keys are the partition columns that have been inferred.
	keys []string
	// reference is the first CSV file that was opened. Where columns go by index, the rest must be like it.
	reference atomic.Pointer[File]
}

func newInputs(request *spec) (inputs []*Input) {
	for i, paths := range request.Inputs {
		features, isJoined := request.Features, len(request.Joined) > 0
		if isJoined && len(features) > 0 {
			features = features[i : i+1]
		}
		inputs = append(inputs, newInput(paths, features, isJoined))
	}
	return inputs
}

// An inputPaths is an input's paths, with what is known of their files whatever the features are.
type inputPaths struct {
	Paths []string
	Table *partition.Table
	// first is the first file of data that was opened. One with another kind of name is compared with it.
	first atomic.Pointer[fileStart]
	// alike are the kinds that have passed that comparison, and cleared those that a listing has shown to be no side files.
	alike, cleared kindSet

	mu sync.Mutex
	// listedKeys are those of all the files' folders, once a file has been found to lack a column.
	listedKeys []string
	isListed   bool
}

func newInput(paths []string, features []batch.Feature, isJoined bool) *Input {
	shared := &inputPaths{Paths: paths, Table: partition.NewTable(paths)}
	return &Input{inputPaths: shared, features: features, isJoined: isJoined, keys: PartitionKeys(features)}
}

// WithFeatures gives the same paths with other features, and no yardstick.
func (in *Input) WithFeatures(features []batch.Feature) *Input {
	return &Input{inputPaths: in.inputPaths, features: features, keys: in.keys}
}

// An OpenFile is a file whose form is known, and whose content has been read only as far as that took.
type OpenFile struct {
	*File
	head []byte
	rest io.Reader
	// end is why the rest has ended, if it has.
	end error
	// IsAsStored says that offsets in the content are offsets in the file.
	IsAsStored bool
	closers    []io.Closer
}

// Open takes the file's listed size, and how much of it is likely to be read, or 0 for all.
func (r Reader) Open(ctx context.Context, from *Input, path string, size, expected int64) (*OpenFile, error) {
	opened, err := r.openHead(ctx, from, path, size, expected)
	if opened == nil {
		return nil, err
	}
	err = r.checkOpened(ctx, opened, size, from, err)
	if err != nil {
		opened.Close()
		return nil, err
	}
	return opened, nil
}

// openHead also returns a file whose form is at fault, which has to be closed all the same.
func (r Reader) openHead(ctx context.Context, from *Input, path string, size, expected int64) (*OpenFile, error) {
	stored, err := r.openStored(ctx, path, 0, expected)
	if err != nil {
		return nil, err
	}
	opened := &OpenFile{File: &File{Path: path}, closers: []io.Closer{stored}}
	plain, compressed, err := codec.Decompress(stored, path)
	if err != nil {
		opened.end = err
	} else {
		opened.rest, opened.IsAsStored, opened.closers = plain, !compressed, []io.Closer{plain, stored}
		if compressed {
			opened.rest = timedDecompressor{plain, stored}
		}
		opened.readHead(int(min(size+1, headBytes))) // a small file needs no large buffer
		opened.readHead(headBytes)
	}
	err = from.findFolders(opened.File)
	if err == nil {
		err = r.recognise(ctx, opened, from)
	}
	if err == nil {
		err = from.checkAgainstReference(opened.File)
	}
	return opened, err
}

func (f *OpenFile) readHead(size int) {
	if f.end == nil && len(f.head) < size {
		longer := make([]byte, size)
		filled := copy(longer, f.head)
		more, err := codec.Fill(f.rest, longer[filled:])
		f.head, f.end = longer[:filled+more], err
	}
}

// content returns all of the file's content from an offset in its head.
func (f *OpenFile) content(offset int) io.Reader {
	if f.end != nil {
		return io.MultiReader(bytes.NewReader(f.head[offset:]), failingReader{f.end})
	}
	return io.MultiReader(bytes.NewReader(f.head[offset:]), f.rest)
}

type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) { return 0, r.err }

func (f *OpenFile) Close() {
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
func (f *OpenFile) failure() error {
	if f.end == nil || f.end == io.EOF || isTruncation(f.end) { //nolint:errorlint // a wrapped EOF is a fault
		return nil
	}
	if _, isCorrupt := errors.AsType[codec.CorruptError](f.end); isCorrupt {
		return &DataError{f.Path + ", byte 0", f.end}
	}
	return f.end
}

func (r Reader) recognise(ctx context.Context, f *OpenFile, from *Input) error {
	if err := f.failure(); err != nil {
		return err
	}
	format := r.spec.Format
	_, notRecord := tfrecord.RecordSize(f.head)
	if notRecord != nil {
		if err := refuseForeign(f.Path, f.head); err != nil {
			return &DataError{f.Path, noTableError{err}}
		}
	}
	// Whatever is left of a stream that is cut short so early is damage in either format.
	isStub := isTruncation(f.end) && errors.Is(notRecord, tfrecord.ErrTruncated)
	if format == "" && errors.Is(notRecord, tfrecord.ErrLength) && looksBinary(f.head) {
		// The checksum of its payload can vouch for a first record whose header is damaged.
		if size, _ := new(example.Framer).Skip(f.head, f.end != nil); size > 0 {
			format = TFRecord
		}
	}
	if format == TFRecord || format == RawTFRecord || format == "" && (notRecord == nil || isStub) {
		f.form = recordForm{raw: format == RawTFRecord}
		return nil
	}
	if notRecord == nil {
		return &DataError{f.Path, noTableError{errors.New(`this is a TFRecord file, but format="csv"`)}}
	}
	options := r.spec.ForFile(f.Path, f.head, r.spec.Inferred)
	if transcoder := csv.Transcoder(f.head, options); transcoder != nil {
		f.rest, f.head, f.end, f.IsAsStored = transform.NewReader(f.content(0), transcoder), nil, nil, false
		f.readHead(headBytes)
	}
	if err := refuseNonTable(f.head); err != nil && format == "" {
		return &DataError{f.Path, noTableError{err}}
	}
	f.CountsLines = true
	return r.sniff(ctx, f, from, options)
}

// sniff reads as much of a CSV file as it takes to know its form.
func (r Reader) sniff(ctx context.Context, f *OpenFile, from *Input, options csv.Options) (err error) {
	for {
		if err := f.failure(); err != nil {
			return err
		}
		head := f.head
		if isTruncation(f.end) {
			head = head[:bytes.LastIndexAny(head, "\r\n")+1]
		}
		f.form, err = sniffPartition(f.File, from.features, func(features []batch.Feature) (form, error) {
			if from.isJoined {
				return sniffInput(head, f.end != nil, options, features)
			}
			return csv.Sniff(head, f.end != nil, options, features)
		})
		if r.adoptMissingKey(ctx, f.File, from, err) {
			continue
		}
		atLine, hasLine := errors.AsType[*csv.LineError](err)
		switch {
		case err == nil:
			if text, _ := textOf(f.form); text.TitleLines() > 0 {
				r.Notices.Warn("title", 1,
					fmt.Sprintf("%s: what is above line %d is taken for a title, as with skip_rows=%d",
						f.Path, text.TitleLines()+1, text.TitleLines()))
			}
			return nil
		case errors.Is(err, csv.ErrShortSample):
			f.readHead(2*len(f.head) - 1)
		case isTruncation(f.end):
			return f.ErrorAt(1, f.end)
		case hasLine:
			return f.ErrorAt(atLine.Line, atLine.Cause)
		default:
			return &DataError{f.Path, f.withNearestKey(err)}
		}
	}
}

// scan frames the file from its start.
func (f *OpenFile) scan(r Reader, size int64) *scanner {
	s := &scanner{
		Reader: r, file: f.File, source: f.content(0), framer: example.NewFramerAt(0), blockBytes: r.spec.sizes.block,
	}
	if text, isText := textOf(f.form); isText {
		s.source, s.framer = f.content(text.Body()), text.NewFramer()
	}
	if f.end != nil {
		size = int64(len(f.head))
	}
	if f.end != nil || f.IsAsStored && size >= int64(len(f.head)) {
		s.firstBytes = int(min(size+1, int64(s.blockBytes))) // one more, to meet the end at once
	}
	return s
}

func (in *Input) checkAgainstReference(opened *File) error {
	own, isText := textOf(opened.form)
	if !isText || own.Empty() || in.reference.CompareAndSwap(nil, opened) {
		return nil
	}
	first := in.reference.Load()
	other, _ := textOf(first.form)
	features := in.features
	if _, isWhole := opened.form.(wholeRowForm); isWhole {
		features = withEveryColumn(features[0])
	}
	if err := own.Mismatch(other, features); err != nil {
		return &DataError{
			opened.Path + " and " + first.Path,
			fmt.Errorf("%w, so an index cannot pick the same column in both; pick columns by name, or read the files apart", err),
		}
	}
	return nil
}
