// Package hdfsfile reads and writes the content of HDFS files.
//
// Each open file has a client of the HDFS library to itself, which moves stored bytes to and from
// DataNodes. Stripes, encryption and the recovery of a write are layered over that.
package hdfsfile

import (
	"github.com/colinmarc/hdfs/v2"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/datanode"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/kms"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

// Cluster is one name service. It is safe for concurrent use.
type Cluster struct {
	NameNode *namenode.Client
	// DataNodes has the user, and the options for reaching DataNodes, of which DatanodeDialFunc must be set.
	DataNodes hdfs.ClientOptions
	Guard     *datanode.Guard
	Keys      *kms.Client
	Hadoop    hadoopconf.Conf
}

func newClient(options hdfs.ClientOptions, relay namenode.Relay) (*hdfs.Client, error) {
	options.Addresses, options.NamenodeDialFunc = []string{"relay"}, relay
	// hdfs.New would insist on a delegation token in any container, even on a cluster without them.
	return hdfs.NewClient(options)
}

// A Refusal is for a file that no further try would make readable or writable.
type Refusal struct{ error }

func (r Refusal) Unwrap() error { return r.error }
