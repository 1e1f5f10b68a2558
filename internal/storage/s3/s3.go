package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

const s3DeniedAdvice = "check which AWS credentials are in use, and that they allow s3:ListBucket and s3:GetObject here, and to write also s3:PutObject and s3:DeleteObject"

type s3Bucket struct {
	name, server string
	client       *s3.Client
	transport    *http.Transport
	region       atomic.Pointer[string]
}

// An s3Request makes one call of the SDK, with an option that it must pass on.
type s3Request func(inRegion func(*s3.Options)) error

func (b *s3Bucket) call(ctx context.Context, request s3Request) error {
	return retry(ctx, isTransientHTTP, func() error { return b.callOnce(request) })
}

// callOnce follows the bucket to its own region, and stays there.
func (b *s3Bucket) callOnce(request s3Request) error {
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

func (b *s3Bucket) translate(err error) error {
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
		// The SDK makes both up from the status when the answer has no body.
		code = described.ErrorCode()
		if described.ErrorMessage() != http.StatusText(status) {
			detail = code + ": " + described.ErrorMessage()
		}
	}
	return b.refuse(status, code, detail)
}

func (b *s3Bucket) refuse(status int, code, detail string) error {
	refused := newRefusal(b.server, status, detail)
	switch {
	case code == "NoSuchBucket":
		return refused.asNoBucket(b.name, b.server)
	case code == "InvalidObjectState":
		refused.text += "; restore the object from its archive first"
	case status == http.StatusNotFound && code != "NoSuchUpload":
		return refused.asMissing()
	case status == http.StatusForbidden ||
		slices.Contains([]string{"AccessDenied", "ExpiredToken", "InvalidToken"}, code):
		return refused.asDenied(s3DeniedAdvice)
	case slices.Contains([]string{
		"RequestTimeout", "ConditionalRequestConflict", "InternalError", "SlowDown", "BadDigest",
	}, code):
		refused.transient = true
	}
	return refused
}

func describeS3Object(key *string, size *int64, modified *time.Time, tag *string) Info {
	return Info{
		Path:        aws.ToString(key),
		Size:        aws.ToInt64(size),
		ModTime:     aws.ToTime(modified),
		Fingerprint: Fingerprint{ID: hashETag(aws.ToString(tag))},
	}
}

func (b *s3Bucket) head(ctx context.Context, key string) (info Info, _ error) {
	err := b.call(ctx, func(inRegion func(*s3.Options)) error {
		object, err := b.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &b.name, Key: &key}, inRegion)
		if err == nil {
			info = describeS3Object(nil, object.ContentLength, object.LastModified, object.ETag)
		}
		return err
	})
	return info, err
}

func (b *s3Bucket) version(ctx context.Context, key string) (tag string, _ error) {
	err := b.call(ctx, func(inRegion func(*s3.Options)) error {
		object, err := b.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &b.name, Key: &key}, inRegion)
		if err == nil {
			tag = aws.ToString(object.ETag)
		}
		return err
	})
	return tag, err
}

func (b *s3Bucket) listPage(ctx context.Context, query listQuery) (page, error) {
	// XML cannot carry every character that a key can.
	input := &s3.ListObjectsV2Input{
		Bucket: &b.name, Prefix: &query.prefix, MaxKeys: new(int32(query.limit)), EncodingType: types.EncodingTypeUrl,
		Delimiter: nilIfEmpty(query.delimiter), ContinuationToken: nilIfEmpty(query.token),
		StartAfter: nilIfEmpty(query.after),
	}
	var output *s3.ListObjectsV2Output
	if err := b.call(ctx, func(inRegion func(*s3.Options)) (err error) {
		output, err = b.client.ListObjectsV2(ctx, input, inRegion)
		return err
	}); err != nil {
		return page{}, err
	}
	listed := page{next: aws.ToString(output.NextContinuationToken)}
	// Either would otherwise pass for a shorter listing.
	if output.IsTruncated == nil || *output.IsTruncated && listed.next == "" {
		return page{}, fmt.Errorf("%s sent an incomplete listing; is it an S3 server that has ListObjectsV2?", b.server)
	}
	for _, object := range output.Contents {
		listed.entries = append(listed.entries,
			describeS3Object(object.Key, object.Size, object.LastModified, object.ETag))
	}
	for _, folder := range output.CommonPrefixes {
		listed.entries = append(listed.entries, Info{Path: aws.ToString(folder.Prefix), IsDir: true})
	}
	if output.EncodingType == types.EncodingTypeUrl {
		for i, entry := range listed.entries {
			var err error
			listed.entries[i].Path, err = url.QueryUnescape(entry.Path)
			if err != nil {
				return page{}, fmt.Errorf("%s listed the malformed key %q", b.server, entry.Path)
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

func (b *s3Bucket) get(ctx context.Context, key, byteRange string) (answer download, _ error) {
	err := b.callOnce(func(inRegion func(*s3.Options)) error {
		object, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: &key, Range: &byteRange},
			inRegion)
		if err == nil {
			answer = download{
				body: object.Body, contentRange: aws.ToString(object.ContentRange),
				length:  *cmp.Or(object.ContentLength, new(int64(-1))),
				version: objectVersion(hashETag(aws.ToString(object.ETag)), aws.ToTime(object.LastModified)),
			}
		}
		return err
	})
	return answer, err
}

func (b *s3Bucket) delete(ctx context.Context, keys []string) error {
	if len(keys) == 1 {
		return b.call(ctx, func(inRegion func(*s3.Options)) error {
			_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: &keys[0]}, inRegion)
			return err
		})
	}
	batch := &types.Delete{Quiet: new(true)}
	for _, key := range keys {
		batch.Objects = append(batch.Objects, types.ObjectIdentifier{Key: &key})
	}
	return b.call(ctx, func(inRegion func(*s3.Options)) error {
		output, err := b.client.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: &b.name, Delete: batch}, inRegion)
		if err != nil || len(output.Errors) == 0 {
			return err
		}
		first := output.Errors[0]
		code := aws.ToString(first.Code)
		return b.refuse(http.StatusOK, code,
			fmt.Sprintf("but kept %s: %s: %s", aws.ToString(first.Key), code, aws.ToString(first.Message)))
	})
}

func (b *s3Bucket) close() error {
	b.transport.CloseIdleConnections()
	return nil
}
