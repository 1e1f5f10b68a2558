package s3

import (
	"fmt"
	"strings"
	"testing"
	"time"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/bucket"
	"github.com/treadle-ml/treadle/internal/storage/storagetest"
)

func TestS3EndpointsComeFromTheEnvironmentAndThenFromHadoop(t *testing.T) {
	for _, test := range []struct {
		variable string
		hadoop   hadoopconf.Conf
		want     string
	}{
		{"", nil, "S3 false"},
		{"", hadoopconf.Conf{"fs.s3a.endpoint": "s3.eu-west-1.amazonaws.com"}, "S3 false"},
		{"", hadoopconf.Conf{"fs.s3a.endpoint": "localhost:9"}, "https://localhost:9 true"},
		{
			"", hadoopconf.Conf{
				"fs.s3a.endpoint":               "localhost:9",
				"fs.s3a.connection.ssl.enabled": "false",
				"fs.s3a.path.style.access":      "false",
			}, "http://localhost:9 false",
		},
		{
			"", hadoopconf.Conf{"fs.s3a.endpoint": "localhost:9", "fs.s3a.bucket.data.endpoint": "http://localhost:8"},
			"http://localhost:8 true",
		},
		{"http://localhost:7", hadoopconf.Conf{"fs.s3a.endpoint": "localhost:9"}, "http://localhost:7 true"},
		{"localhost:7", nil, "correct AWS_ENDPOINT_URL_S3"},
	} {
		storagetest.IsolateFromClouds(t)
		t.Setenv("AWS_ENDPOINT_URL_S3", test.variable)
		// Connecting sends nothing.
		system, err := connect(t.Context(), storage.Endpoint{
			Scheme:    "s3",
			Authority: "data",
			Access:    func() (storage.Access, error) { return storage.Access{Hadoop: test.hadoop}, nil },
			Network:   storage.Network{Dial: storagetest.DialLoopback, IdleTimeout: time.Minute},
		})
		got := fmt.Sprint(err)
		if err == nil {
			connected := system.(bucket.Backend).Bucket.(*client)
			got = fmt.Sprint(connected.server, " ", connected.sdk.Options().UsePathStyle)
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%v: got %s", test, got)
		}
	}
}
