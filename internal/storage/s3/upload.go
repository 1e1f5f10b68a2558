package s3

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"io"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/storage/bucket"
)

// Uploads do not use the SDK's transfer manager. For a stream of unknown length it keeps one part size, so parts of
// 8 MiB would limit an object to 78 GiB. It also sends no Content-MD5, cannot repeat a request without a condition that
// the server lacks, and would not serve the copies in parts that share multipartUpload.

const (
	parallelParts = 4
	// S3 takes 10,000 parts. Doubling their size this often fits its largest object in them.
	partsPerDoubling = 1000
	abortTimeout     = 5 * time.Second
)

// readPart returns the next part of an upload that already has some earlier parts. A short part is the last.
func readPart(content io.Reader, earlier int) (part []byte, last bool, _ error) {
	size := int64(bucket.PartBytes) << (earlier / partsPerDoubling)
	var buffer bytes.Buffer
	if earlier > 0 { // most uploads are far smaller than one part
		buffer.Grow(int(size) + bytes.MinRead)
	}
	n, err := buffer.ReadFrom(io.LimitReader(content, size))
	return buffer.Bytes(), n < size, err
}

func contentMD5(data []byte) *string {
	digest := md5.Sum(data)
	return new(base64.StdEncoding.EncodeToString(digest[:]))
}

func (b *client) Put(ctx context.Context, key string, content io.Reader, only bucket.Condition) error {
	first, last, err := readPart(content, 0)
	if err != nil {
		return err
	}
	if !last {
		return b.putInParts(ctx, key, first, content, only)
	}
	return b.callIf(ctx, only, func(ifMatch, ifNoneMatch *string, inRegion func(*s3.Options)) error {
		_, err := b.sdk.PutObject(ctx, &s3.PutObjectInput{
			Bucket: &b.name, Key: &key, Body: bytes.NewReader(first), ContentMD5: contentMD5(first), IfMatch: ifMatch,
			IfNoneMatch: ifNoneMatch,
		}, inRegion)
		return err
	})
}

// callIf gives a request the headers for a condition. If the server does not implement If-Match, it repeats the
// request without.
func (b *client) callIf(
	ctx context.Context, only bucket.Condition,
	request func(ifMatch, ifNoneMatch *string, inRegion func(*s3.Options)) error,
) error {
	var ifNoneMatch *string
	if only.Absent {
		ifNoneMatch = new("*")
	}
	err := b.call(ctx, func(inRegion func(*s3.Options)) error {
		return request(nilIfEmpty(only.Version), ifNoneMatch, inRegion)
	})
	if only.Version != "" && bucket.HasStatus(err, http.StatusNotImplemented) {
		return b.callIf(ctx, bucket.Condition{}, request)
	}
	return err
}

func (b *client) putInParts(
	ctx context.Context, key string, first []byte, rest io.Reader, only bucket.Condition,
) error {
	return b.multipartUpload(ctx, key, only, func(upload *string) ([]types.CompletedPart, error) {
		return b.sendParts(ctx, s3.UploadPartInput{Bucket: &b.name, Key: &key, UploadId: upload}, first, rest)
	})
}

// multipartUpload starts an upload, lets addParts fill it, and completes it. After a failure it aborts the upload.
func (b *client) multipartUpload(
	ctx context.Context, key string, only bucket.Condition,
	addParts func(upload *string) ([]types.CompletedPart, error),
) error {
	var upload *s3.CreateMultipartUploadOutput
	if err := b.call(ctx, func(inRegion func(*s3.Options)) (err error) {
		upload, err = b.sdk.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: &b.name, Key: &key},
			inRegion)
		return err
	}); err != nil {
		return err
	}
	parts, err := addParts(upload.UploadId)
	if err == nil {
		err = b.callIf(ctx, only, func(ifMatch, ifNoneMatch *string, inRegion func(*s3.Options)) error {
			_, err := b.sdk.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
				Bucket: &b.name, Key: &key, UploadId: upload.UploadId, IfMatch: ifMatch, IfNoneMatch: ifNoneMatch,
				MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
			}, inRegion)
			return err
		})
	}
	if err != nil {
		// Parts that are left are billed, although no listing shows them.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
		defer cancel()
		_ = b.call(ctx, func(inRegion func(*s3.Options)) error { // the first error is the one to report
			_, err := b.sdk.AbortMultipartUpload(ctx,
				&s3.AbortMultipartUploadInput{Bucket: &b.name, Key: &key, UploadId: upload.UploadId}, inRegion)
			return err
		})
	}
	return err
}

func (b *client) sendParts(
	ctx context.Context, upload s3.UploadPartInput, first []byte, rest io.Reader,
) ([]types.CompletedPart, error) {
	group, sending := errgroup.WithContext(ctx)
	group.SetLimit(parallelParts)
	var sent []*types.CompletedPart
	send := func(data []byte) {
		part := &types.CompletedPart{PartNumber: new(int32(len(sent) + 1))}
		sent = append(sent, part)
		group.Go(func() error {
			return b.call(sending, func(inRegion func(*s3.Options)) error {
				input := upload
				input.PartNumber = part.PartNumber
				input.Body = bytes.NewReader(data)
				input.ContentMD5 = contentMD5(data)
				output, err := b.sdk.UploadPart(sending, &input, inRegion)
				if err == nil {
					part.ETag = output.ETag
				}
				return err
			})
		})
	}
	send(first)
	for last := false; !last; {
		data, isLast, err := readPart(rest, len(sent))
		if err == nil {
			err = sending.Err()
		}
		last = isLast || err != nil
		if err != nil {
			group.Go(func() error { return err })
		} else if len(data) > 0 {
			send(data)
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	parts := make([]types.CompletedPart, len(sent))
	for i, part := range sent {
		parts[i] = *part
	}
	return parts, nil
}
