package s3

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/bucket"
)

// anyRegion is where to ask first if no region is set. S3's answer names the bucket's own.
const anyRegion = "us-east-1"

// publicS3 matches the endpoints that the SDK finds by itself, and can leave for another region's.
var publicS3 = regexp.MustCompile(`^(https://)?s3([.-][a-z0-9-]+)?\.amazonaws\.com/?$`)

// Driver serves s3:// paths, and those of Hadoop's schemes for S3.
var Driver = storage.Driver{
	Schemes: []string{"s3", "s3a", "s3n"}, Label: "s3://", Connect: connect, ReadsInParts: true,
}

func connect(ctx context.Context, to storage.Endpoint) (storage.Backend, error) {
	if err := bucket.CheckName(to); err != nil {
		return nil, err
	}
	name, network := to.Authority, to.Network
	access, _ := to.Access() // S3 works without Hadoop's configuration
	hadoop := access.Hadoop
	setting := func(key string) string {
		return cmp.Or(hadoop.Get("fs.s3a.bucket."+name+"."+key), hadoop.Get("fs.s3a."+key))
	}
	// This client, with its limit on a whole request, only fetches credentials.
	httpClient := awshttp.NewBuildableClient().WithTimeout(network.IdleTimeout)
	settings, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(httpClient), config.WithLogger(logging.Nop{}),
		config.WithDefaultRegion(cmp.Or(setting("endpoint.region"), anyRegion)))
	if err != nil {
		return nil, fmt.Errorf("cannot load the AWS configuration: %w", err)
	}
	if _, err := settings.Credentials.Retrieve(ctx); err != nil {
		return nil, fmt.Errorf("no AWS credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "+
			"or AWS_PROFILE, or give this machine a role (%w)", err)
	}
	if withCertificates, ok := settings.HTTPClient.(*awshttp.BuildableClient); ok {
		httpClient = withCertificates
	}
	transport := httpClient.GetTransport()
	bucket.Tune(transport, network)

	connected := &client{name: name, server: "S3", transport: transport}
	connected.region.Store(&settings.Region)
	connected.sdk = s3.NewFromConfig(settings, func(options *s3.Options) {
		options.HTTPClient = bucket.IdleTransport{Send: transport.RoundTrip, Timeout: network.IdleTimeout}
		options.Retryer = aws.NopRetryer{}
		// Many other makers' servers lack the SDK's newer checksums. Uploads carry Content-MD5 instead.
		options.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		options.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		options.UsePathStyle = options.BaseEndpoint != nil
		if options.BaseEndpoint == nil {
			options.BaseEndpoint, options.UsePathStyle = hadoopEndpoint(setting)
		}
	})
	if endpoint := connected.sdk.Options().BaseEndpoint; endpoint != nil {
		err := bucket.CheckEndpoint(*endpoint, "AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL or fs.s3a.endpoint")
		if err != nil {
			return nil, err
		}
		connected.server = *endpoint
	}
	return bucket.Backend{Bucket: connected}, nil
}

func hadoopEndpoint(setting func(string) string) (_ *string, pathStyle bool) {
	endpoint, style := setting("endpoint"), setting("path.style.access")
	switch {
	case endpoint == "" || publicS3.MatchString(endpoint):
		return nil, strings.EqualFold(style, "true")
	case strings.Contains(endpoint, "://"):
	case strings.EqualFold(setting("connection.ssl.enabled"), "false"):
		endpoint = "http://" + endpoint
	default:
		endpoint = "https://" + endpoint
	}
	return &endpoint, !strings.EqualFold(style, "false")
}
