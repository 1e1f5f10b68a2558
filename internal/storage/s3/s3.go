// Package s3 is the storage back end for Amazon S3 and for servers that speak its protocol. It implements
// [bucket.Bucket] with the AWS SDK. Start reading at [Driver].
package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/bucket"
)

const deniedAdvice = "check which AWS credentials are in use, " +
	"and that they allow s3:ListBucket and s3:GetObject here, and to write also s3:PutObject and s3:DeleteObject"

// A client implements [bucket.Bucket] for one S3 bucket.
type client struct {
	name, server string
	sdk          *s3.Client
	transport    *http.Transport
	region       atomic.Pointer[string]
}

// An sdkCall makes one call of the SDK, with an option that it must pass on.
type sdkCall func(inRegion func(*s3.Options)) error

func (b *client) call(ctx context.Context, request sdkCall) error {
	return storage.Retry(ctx, bucket.IsTransient, func() error { return b.callOnce(request) })
}

// callOnce makes one attempt. If S3 says that the bucket is in another region, it repeats the request there, and
// remembers that region.
func (b *client) callOnce(request sdkCall) error {
	region := *b.region.Load()
	inRegion := func(options *s3.Options) { options.Region = region }
	err := request(inRegion)
	if answer, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && answer.HTTPStatusCode() >= 300 {
		if actual := answer.Response.Header.Get("X-Amz-Bucket-Region"); actual != "" && actual != region {
			b.region.Store(&actual)
			region = actual
			err = request(inRegion)
		}
	}
	return b.translate(err)
}

func (b *client) translate(err error) error {
	answer, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok {
		return err
	}
	status := answer.HTTPStatusCode()
	if status < 300 {
		return fmt.Errorf("the connection to %s failed: %w", b.server, answer.Err)
	}
	var code, detail string
	if described, ok := errors.AsType[smithy.APIError](err); ok {
		// The SDK derives the code and the message from the status when the answer has no body.
		code = described.ErrorCode()
		if described.ErrorMessage() != http.StatusText(status) {
			detail = code + ": " + described.ErrorMessage()
		}
	}
	return b.statusError(status, code, detail)
}

func (b *client) statusError(status int, code, detail string) error {
	failure := bucket.NewStatusError(b.server, status, detail)
	switch {
	case code == "NoSuchBucket":
		return failure.AsNoBucket(b.name, b.server)
	case code == "InvalidObjectState":
		failure.Text += "; restore the object from its archive first"
	case status == http.StatusNotFound && code != "NoSuchUpload":
		return failure.AsMissing()
	case status == http.StatusForbidden ||
		slices.Contains([]string{"AccessDenied", "ExpiredToken", "InvalidToken"}, code):
		return failure.AsDenied(deniedAdvice)
	case slices.Contains([]string{
		"RequestTimeout", "ConditionalRequestConflict", "InternalError", "SlowDown", "BadDigest",
	}, code):
		failure.Transient = true
	}
	return failure
}

func describeObject(key *string, size *int64, modified *time.Time, tag *string) storage.Info {
	return storage.Info{
		Path:        aws.ToString(key),
		Size:        aws.ToInt64(size),
		ModTime:     aws.ToTime(modified),
		Fingerprint: storage.Fingerprint{ID: hashETag(aws.ToString(tag))},
	}
}

func (b *client) Head(ctx context.Context, key string) (info storage.Info, _ error) {
	err := b.call(ctx, func(inRegion func(*s3.Options)) error {
		object, err := b.sdk.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &b.name, Key: &key}, inRegion)
		if err == nil {
			info = describeObject(nil, object.ContentLength, object.LastModified, object.ETag)
		}
		return err
	})
	return info, err
}

func (b *client) Version(ctx context.Context, key string) (tag string, _ error) {
	err := b.call(ctx, func(inRegion func(*s3.Options)) error {
		object, err := b.sdk.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &b.name, Key: &key}, inRegion)
		if err == nil {
			tag = aws.ToString(object.ETag)
		}
		return err
	})
	return tag, err
}

func (b *client) ListPage(ctx context.Context, query bucket.ListQuery) (bucket.Page, error) {
	// XML cannot carry every character that a key can.
	input := &s3.ListObjectsV2Input{
		Bucket: &b.name, Prefix: &query.Prefix, MaxKeys: new(int32(query.Limit)), EncodingType: types.EncodingTypeUrl,
		Delimiter: nilIfEmpty(query.Delimiter), ContinuationToken: nilIfEmpty(query.Token),
		StartAfter: nilIfEmpty(query.After),
	}
	var output *s3.ListObjectsV2Output
	if err := b.call(ctx, func(inRegion func(*s3.Options)) (err error) {
		output, err = b.sdk.ListObjectsV2(ctx, input, inRegion)
		return err
	}); err != nil {
		return bucket.Page{}, err
	}
	listed := bucket.Page{Next: aws.ToString(output.NextContinuationToken)}
	// Without this check, either fault would look like a complete but shorter listing.
	if output.IsTruncated == nil || *output.IsTruncated && listed.Next == "" {
		return bucket.Page{}, fmt.Errorf("%s sent an incomplete listing; is it an S3 server that has ListObjectsV2?",
			b.server)
	}
	for _, object := range output.Contents {
		listed.Entries = append(listed.Entries,
			describeObject(object.Key, object.Size, object.LastModified, object.ETag))
	}
	for _, folder := range output.CommonPrefixes {
		listed.Entries = append(listed.Entries, storage.Info{Path: aws.ToString(folder.Prefix), IsDir: true})
	}
	if output.EncodingType == types.EncodingTypeUrl {
		for i, entry := range listed.Entries {
			var err error
			listed.Entries[i].Path, err = url.QueryUnescape(entry.Path)
			if err != nil {
				return bucket.Page{}, fmt.Errorf("%s listed the malformed key %q", b.server, entry.Path)
			}
		}
	}
	return listed, nil
}

func nilIfEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func (b *client) Get(ctx context.Context, key, byteRange string) (answer bucket.Download, _ error) {
	err := b.callOnce(func(inRegion func(*s3.Options)) error {
		object, err := b.sdk.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: &key, Range: &byteRange},
			inRegion)
		if err == nil {
			answer = bucket.Download{
				Body: object.Body, ContentRange: aws.ToString(object.ContentRange),
				Length:  *cmp.Or(object.ContentLength, new(int64(-1))),
				Version: bucket.ObjectVersion(hashETag(aws.ToString(object.ETag)), aws.ToTime(object.LastModified)),
			}
		}
		return err
	})
	return answer, err
}

func (b *client) Delete(ctx context.Context, keys []string) error {
	if len(keys) == 1 {
		return b.call(ctx, func(inRegion func(*s3.Options)) error {
			_, err := b.sdk.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: &keys[0]}, inRegion)
			return err
		})
	}
	batch := &types.Delete{Quiet: new(true)}
	for _, key := range keys {
		batch.Objects = append(batch.Objects, types.ObjectIdentifier{Key: &key})
	}
	return b.call(ctx, func(inRegion func(*s3.Options)) error {
		output, err := b.sdk.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: &b.name, Delete: batch}, inRegion)
		if err != nil || len(output.Errors) == 0 {
			return err
		}
		first := output.Errors[0]
		code := aws.ToString(first.Code)
		return b.statusError(http.StatusOK, code,
			fmt.Sprintf("but kept %s: %s: %s", aws.ToString(first.Key), code, aws.ToString(first.Message)))
	})
}

func (b *client) Close() error {
	b.transport.CloseIdleConnections()
	return nil
}

// hashETag returns 0 if there is no ETag. It ignores quotes, since a listing and a header may quote the same ETag
// differently.
func hashETag(tag string) uint64 {
	if tag == "" {
		return 0
	}
	hash := fnv.New64a()
	_, _ = io.WriteString(hash, strings.Trim(strings.TrimPrefix(tag, "W/"), `"`)) // a hash never fails
	return hash.Sum64()
}
