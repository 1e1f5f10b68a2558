// Package hdfsfile reads and writes the content of HDFS files.
//
// Each open file has a client of the HDFS library to itself, which moves stored bytes to and from
// DataNodes. Stripes, encryption and the recovery of a write are layered over that.
package hdfsfile

import (
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/blockio"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/datanode"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/kms"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

// Cluster is one name service. It is safe for concurrent use.
type Cluster struct {
	NameNode *namenode.Client
	Blocks   blockio.Client
	Guard    *datanode.Guard
	Keys     *kms.Client
	Hadoop   hadoopconf.Conf
}

// A Refusal is for a file that no further try would make readable or writable.
type Refusal struct{ error }

func (r Refusal) Unwrap() error { return r.error }
