//go:build buckets

package s3

import (
	"bytes"
	"context"
	"errors"
	"io"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/bucket"
	"github.com/treadle-ml/treadle/internal/storage/storagetest"
)

// newTestBucket creates an empty bucket in the emulator.
func newTestBucket(t *testing.T) (_ *storage.Store, _ *client, root string) {
	server := storagetest.EmulatorURL(t, "TREADLE_TEST_S3")
	storagetest.IsolateFromClouds(t)
	t.Setenv("AWS_ENDPOINT_URL", server.String())
	store := storagetest.OnLoopback(t, storage.New(nil, []storage.Driver{Driver}, nil))
	root = "s3://" + storagetest.NewBucketName()
	system, _, err := store.Locate(t.Context(), root)
	storagetest.Must(t, err)
	objects := system.(bucket.Backend).Bucket.(*client)
	_, err = objects.sdk.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &objects.name})
	storagetest.Must(t, err)
	return store, objects, root
}

func TestBucketsS3CopiesALargeObjectInParts(t *testing.T) {
	store, objects, root := newTestBucket(t)
	const smallestPart = 5 << 20
	content := storagetest.RandomBytes(1, smallestPart+3)
	storagetest.Must(t, store.WriteFile(t.Context(), storage.Join(root, "a +b"), content))
	storagetest.Must(t, objects.copyInParts(t.Context(), "a +b", "copy", smallestPart))
	if got, err := store.ReadFile(t.Context(), storage.Join(root, "copy")); !bytes.Equal(got, content) || err != nil {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestBucketsACancelledUploadLeavesNoPartsInS3(t *testing.T) {
	store, objects, root := newTestBucket(t)
	uploads := func() int {
		output, err := objects.sdk.ListMultipartUploads(t.Context(),
			&s3.ListMultipartUploadsInput{Bucket: &objects.name})
		storagetest.Must(t, err)
		return len(output.Uploads)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var underWay int
	err := store.Write(ctx, storage.Join(root, "file"), func(w io.Writer) error {
		_, err := w.Write(storagetest.RandomBytes(1, bucket.PartBytes+1<<20))
		underWay = uploads()
		cancel()
		return err
	})
	if left := uploads(); !errors.Is(err, context.Canceled) || underWay != 1 || left != 0 {
		t.Errorf("got %v, with %d uploads under way and %d left", err, underWay, left)
	}
}
