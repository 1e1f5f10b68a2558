// Package backends builds a [storage.Store] with all of Treadle's back ends. It links the cloud SDKs, so only the code
// that creates a program's store imports it.
package backends

import (
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/gcs"
	"github.com/treadle-ml/treadle/internal/storage/hdfs"
	"github.com/treadle-ml/treadle/internal/storage/local"
	"github.com/treadle-ml/treadle/internal/storage/s3"
)

// drivers is the table of remote back ends. A new back end needs one line here.
var drivers = []storage.Driver{
	hdfs.Driver,
	s3.Driver,
	gcs.Driver,
}

// NewStore returns a store that reaches every back end. See [storage.New] for access, which may be nil.
func NewStore(access func() (storage.Access, error)) *storage.Store {
	return storage.New(local.Backend(), drivers, access)
}
