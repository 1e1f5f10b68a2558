package s3

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/bucket"
)

// copyPartBytes fits S3's largest object in its 10,000 parts. One request can copy 5 GB at most.
const copyPartBytes = 640 << 20

func (b *client) Copy(ctx context.Context, from, to string, size int64) error {
	if size > copyPartBytes {
		return b.copyInParts(ctx, from, to, copyPartBytes)
	}
	return b.call(ctx, func(inRegion func(*s3.Options)) error {
		_, err := b.sdk.CopyObject(ctx,
			&s3.CopyObjectInput{Bucket: &b.name, Key: &to, CopySource: b.copySource(from)}, inRegion)
		return err
	})
}

func (b *client) copySource(key string) *string {
	return new(b.name + "/" + strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(key)))
}

func (b *client) copyInParts(ctx context.Context, from, to string, partSize int64) error {
	var source *s3.HeadObjectOutput
	if err := b.call(ctx, func(inRegion func(*s3.Options)) (err error) {
		source, err = b.sdk.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &b.name, Key: &from}, inRegion)
		return err
	}); err != nil {
		return err
	}
	if source.ContentLength == nil {
		return errors.New("the server does not say how long the object is")
	}
	size := *source.ContentLength
	return b.multipartUpload(ctx, to, bucket.Condition{}, func(upload *string) ([]types.CompletedPart, error) {
		parts := make([]types.CompletedPart, (size+partSize-1)/partSize)
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(storage.ParallelRequests)
		for i := range parts {
			start := int64(i) * partSize
			parts[i].PartNumber = new(int32(i + 1))
			group.Go(func() error {
				return b.call(ctx, func(inRegion func(*s3.Options)) error {
					output, err := b.sdk.UploadPartCopy(ctx, &s3.UploadPartCopyInput{
						Bucket: &b.name, Key: &to, UploadId: upload, PartNumber: parts[i].PartNumber,
						CopySource: b.copySource(from), CopySourceIfMatch: source.ETag,
						CopySourceRange: new(fmt.Sprintf("bytes=%d-%d", start, min(start+partSize, size)-1)),
					}, inRegion)
					if err == nil && output.CopyPartResult != nil {
						parts[i].ETag = output.CopyPartResult.ETag
					}
					return err
				})
			})
		}
		return parts, group.Wait()
	})
}
