package bucket

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/treadle-ml/treadle/internal/storage"
)

// Write implements [storage.Backend].
func (b Backend) Write(ctx context.Context, name string, content func(io.Writer) error) error {
	return b.upload(ctx, name, content, Condition{})
}

// WriteNew implements [storage.Backend].
func (b Backend) WriteNew(ctx context.Context, name string, content func(io.Writer) error) error {
	return b.upload(ctx, name, content, Condition{Absent: true})
}

// upload streams content into an object, which appears only once it is complete.
func (b Backend) upload(ctx context.Context, name string, content func(io.Writer) error, only Condition) error {
	if name == "/" {
		return storage.ErrIsFolder
	}
	reader, writer := io.Pipe()
	stored := make(chan error, 1)
	go func() {
		err := b.Put(ctx, keyOf(name), reader, only)
		reader.CloseWithError(err)
		stored <- err
	}()
	buffered := bufio.NewWriterSize(storage.Cancellable(ctx, writer), 64<<10)
	err := content(buffered)
	if err == nil {
		err = buffered.Flush()
	}
	if err != nil {
		// The pipe does not get err itself, which might be io.EOF and so look like the end of the content.
		writer.CloseWithError(errors.New("the upload was given up"))
		<-stored // the first error is the one to report
		return err
	}
	_ = writer.Close() // it cannot fail
	return <-stored
}

// AppendNew implements [storage.Backend].
func (b Backend) AppendNew(ctx context.Context, name string, content func(io.Writer) error) error {
	return explainConflict(b.WriteNew(ctx, name, func(file io.Writer) error {
		if err := content(file); err != nil {
			return err
		}
		// Not every server obeys the condition of WriteNew, so it is checked here too.
		if _, err := b.Stat(ctx, name); err != nil {
			return storage.IgnoreMissing(err)
		}
		return storage.ErrConcurrentWriter
	}))
}

// Extend reads the object, and writes it again with the addition.
func (b Backend) Extend(
	ctx context.Context, name string, reopen func() (io.ReadCloser, error), addition func(io.Writer) error,
) error {
	version, err := b.Version(ctx, keyOf(name))
	if err != nil {
		return explainConflict(err)
	}
	return explainConflict(b.upload(ctx, name, func(whole io.Writer) error {
		earlier, err := reopen()
		if err != nil {
			return err
		}
		_, err = io.Copy(whole, earlier)
		if err := errors.Join(err, earlier.Close()); err != nil {
			return err
		}
		if err := addition(whole); err != nil {
			return err
		}
		// Not every server obeys the condition of the upload, so it is checked here too.
		current, err := b.Version(ctx, keyOf(name))
		if err == nil && current != version {
			return storage.ErrConcurrentWriter
		}
		return err
	}, Condition{Version: version}))
}

// explainConflict turns the signs of another writer into one error.
func explainConflict(err error) error {
	if HasStatus(err, http.StatusPreconditionFailed) || errors.Is(err, storage.ErrChanged) {
		return storage.ErrConcurrentWriter
	}
	return err
}
