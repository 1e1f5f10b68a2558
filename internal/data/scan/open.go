package scan

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"
	"unique"

	"golang.org/x/text/transform"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/format/formats"
	"github.com/treadle-ml/treadle/internal/data/metrics"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// HeadBytes is how much of a file is read to recognise it. The one byte more shows whether the file goes on.
	HeadBytes = 64<<10 + 1
	// HeadOnly is the [Target.Expected] of a file that is opened only to be recognised.
	HeadOnly = 2 * HeadBytes
	// tableHeadBytes is enough to recognise a table, whose other bytes may be of columns that are not wanted.
	tableHeadBytes = 512
)

const changeAdvice = "a feed reads one version of each file, so write new data under a new name, " +
	"or make a new Feed to read the new version"

// A Target is a file to open.
type Target struct {
	Path string
	// Size is the size that was listed.
	Size int64
	// Pin, if it is set, is the version that the file must have, so that all who read parts of it read the same one.
	Pin storage.Pin
	// Expected is how many bytes are likely to be read, or 0 for all.
	Expected int64
}

// An OpenFile is a file whose format is known. Only its head has been read, as far as it took to recognise it.
type OpenFile struct {
	*File
	// IsAsStored says that offsets in the content are offsets in the file, which is neither compressed nor transcoded.
	IsAsStored bool

	// features are those of the file's input.
	features []batch.Feature
	// nullKeys are the partition keys for which the file has neither a folder nor a column.
	nullKeys     []string
	stored       *storage.File
	isCompressed bool
	listedSize   int64
	head         []byte
	rest         io.Reader
	// end is the error with which rest has ended, or nil if there may be more.
	end     error
	closers []io.Closer
}

// Open opens a file of an input, and recognises its compression and its format. It refuses a side file.
func (r *Reader) Open(ctx context.Context, from *Input, target Target) (*OpenFile, error) {
	opened, err := r.openHead(ctx, from, target)
	if opened == nil {
		return nil, err
	}
	if opened.Layout != nil {
		r.remark(opened.File, opened.Layout.Traits().Remark)
	}
	err = r.checkOpened(ctx, opened, from, err)
	if err != nil {
		opened.Close()
		return nil, err
	}
	return opened, nil
}

// openAt opens a file in storage at an offset.
func (r *Reader) openAt(ctx context.Context, file *storage.File, offset, expected int64) (*metrics.TimedFile, error) {
	started := time.Now()
	stored, err := r.Cache.OpenAt(ctx, file, offset, expected)
	r.Counters.Reading.AddSince(started)
	if change, hasChanged := errors.AsType[*storage.ChangeError](err); hasChanged {
		return nil, fmt.Errorf("%w; %s", err, cmp.Or(change.Advice, changeAdvice))
	}
	if err != nil {
		return nil, err
	}
	return r.Counters.TimeReads(stored), nil
}

// openHead does the work of Open, apart from the check for a side file. If the file opens but is not recognised, it
// is returned with the error and must still be closed.
func (r *Reader) openHead(ctx context.Context, from *Input, target Target) (*OpenFile, error) {
	file := r.Store.File(target.Path, target.Pin)
	if r.expectsTable(from, target.Path) {
		target.Expected = tableHeadBytes
	}
	stored, err := r.openAt(ctx, file, 0, target.Expected)
	if err != nil {
		return nil, err
	}
	opened := &OpenFile{
		File: &File{Path: target.Path}, features: from.features, stored: file, listedSize: target.Size,
		closers: []io.Closer{stored},
	}
	plain, compressed, err := codec.Decompress(stored, target.Path)
	if err != nil {
		opened.end = err
	} else {
		opened.rest = plain
		opened.IsAsStored, opened.isCompressed = !compressed, compressed
		opened.closers = []io.Closer{plain, stored}
		if compressed {
			opened.rest = stored.TimeDecompression(plain)
		}
		if target.Expected == tableHeadBytes {
			opened.readHead(tableHeadBytes)
		}
		if !formats.IsTable(&format.Source{Path: target.Path, Head: opened.head}) {
			opened.readHead(int(min(target.Size+1, HeadBytes))) // a small file needs no large buffer
			opened.readHead(HeadBytes)
		}
	}
	err = from.findFolders(opened.File)
	if err == nil {
		err = r.recognise(ctx, opened, from, storedFile{r, file, target, opened.isCompressed})
	}
	if err == nil {
		err = from.checkAgainstReference(opened.File)
	}
	return opened, err
}

// expectsTable guesses, before a file is opened, that it is stored by column.
func (r *Reader) expectsTable(from *Input, path string) bool {
	first := from.first.Load()
	return formats.NamesTable(r.Config.Format, path) || first != nil && formats.IsColumnar(first.Format)
}

// readHead extends the head to size bytes, or to the end of the file.
func (f *OpenFile) readHead(size int) {
	if f.end == nil && len(f.head) < size {
		longer := make([]byte, size)
		filled := copy(longer, f.head)
		more, err := codec.Fill(f.rest, longer[filled:])
		f.head = longer[:filled+more]
		f.end = err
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

// Close closes the file. It may be called more than once.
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

// failure returns what has gone wrong in reading the head. A truncation is not a failure yet, because the content
// before it can still be read.
func (f *OpenFile) failure() error {
	if f.end == nil || f.end == io.EOF || isTruncation(f.end) { //nolint:errorlint // a wrapped EOF is a fault
		return nil
	}
	if _, isCorrupt := errors.AsType[codec.CorruptError](f.end); isCorrupt {
		return &DataError{f.Path + ", byte 0", f.end}
	}
	return f.end
}

// recognise sets the file's format and layout from its head and the user's options.
func (r *Reader) recognise(ctx context.Context, f *OpenFile, from *Input, stored format.Stored) (err error) {
	if err := f.failure(); err != nil {
		return err
	}
	source := &format.Source{
		Path: f.Path, Untranscoded: f.head, Stored: stored, Stated: r.Config.Format, Options: r.Config.Options.Options,
		IsInferred: r.Config.Inferred, IsJoined: from.isJoined,
	}
	f.Format, err = formats.Recognise(f.withHead(source))
	if err != nil {
		return &DataError{f.Path, format.NoTableError{Cause: err}}
	}
	if text, isTranscoded := f.Format.(format.Transcoded); isTranscoded {
		f.CountsLines = true // for an error in its header
		if transcoder := text.Transcoder(source); transcoder != nil {
			f.rest = transform.NewReader(f.content(0), transcoder)
			f.head, f.end = nil, nil
			f.IsAsStored = false
			f.readHead(HeadBytes)
		}
	}
	if err := r.findLayout(ctx, f, from, source); err != nil {
		return err
	}
	records, hasRecords := f.Layout.(format.Records)
	f.CountsLines = hasRecords && records.Framing().CountsLines
	if hasRecords && len(f.folders) == 0 {
		f.plainLayout = unique.Make(f.Layout)
	}
	return nil
}

// withHead tells a source of all that has been read.
func (f *OpenFile) withHead(source *format.Source) *format.Source {
	source.Head, source.IsWhole, source.IsCutShort = f.head, f.end != nil, isTruncation(f.end)
	return source
}

// findLayout reads as much of a file as its format needs to open it.
func (r *Reader) findLayout(ctx context.Context, f *OpenFile, from *Input, source *format.Source) (err error) {
	for {
		if err := f.failure(); err != nil {
			return err
		}
		if err := f.narrowFilter(from, source); err != nil {
			return err
		}
		f.Layout, err = openPartition(f.File, from.features, func(features []batch.Feature) (format.Layout, error) {
			source.Features = features
			return f.Format.Open(ctx, f.withHead(source))
		})
		if err == nil {
			err = cmp.Or(f.checkNamedFolders(from), f.checkRowFilter(source))
		}
		switch {
		case r.adoptMissingKey(ctx, f, from, err):
		case errors.Is(err, format.ErrShortHead) && f.end == nil:
			f.readHead(2*len(f.head) - 1)
		case err != nil && isTruncation(f.end) && !isNoTable(err):
			return f.ErrorAt(1, f.end)
		default:
			return f.Blame(ctx, err)
		}
	}
}

// IsEmpty says that the file has no content at all. A compressed file that is cut short is not empty.
func (f *OpenFile) IsEmpty() bool { return !f.HasBytes() && !isTruncation(f.end) }

// HasBytes says that some of the file's content could be read.
func (f *OpenFile) HasBytes() bool { return len(f.head) > 0 }
