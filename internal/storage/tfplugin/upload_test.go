package tfplugin

import (
	"bytes"
	"errors"
	"io"
	"syscall"
	"testing"
	"testing/synctest"
)

func uploadToPipe(t *testing.T) (*upload, *io.PipeReader) {
	storage, file := io.Pipe()
	started, err := startUpload(func(content func(io.Writer) error) error { return content(file) })
	if err != nil {
		t.Fatal(err)
	}
	return started, storage
}

func TestAnUploadTakesBytesWhileStorageIsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // it fails if the write waits for storage
		started, storage := uploadToPipe(t)
		content := bytes.Repeat([]byte("rows\n"), queuedChunks*chunkBytes/5)
		given, got := bytes.Clone(content), make([]byte, len(content))
		_, err := started.Write(given)
		clear(given)
		_, readErr := io.ReadFull(storage, got)
		if err := errors.Join(err, readErr, started.end(nil)); err != nil || !bytes.Equal(got, content) {
			t.Errorf("got other bytes, %v", err)
		}
	})
}

func TestAnUploadReportsAFailureLater(t *testing.T) {
	for _, more := range []int{0, (queuedChunks + 1) * chunkBytes} {
		started, storage := uploadToPipe(t)
		_, _ = started.Write([]byte("rows")) // it is only queued
		storage.CloseWithError(syscall.ENOSPC)
		if _, err := started.Write(make([]byte, more)); more > 0 && !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("a later write got %v", err)
		}
		if err := started.end(nil); !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("the end got %v", err)
		}
	}
}
