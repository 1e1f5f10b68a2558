// Package hdfsfile reads and writes the content of HDFS files. It adds erasure coding, encryption and the recovery of a
// write to package blockio, which moves the stored bytes. Start reading at [Located] and [Cluster.Create].
//
// A read passes through these layers:
//
//	Open ─► decrypter ─────► blockSequence ─┬─► blockio.Reader                             a replicated block
//	        (if the file is                 └─► groupReader ─► a blockio.Reader per unit   an erasure-coded group
//	        encrypted)                            └─► a decoder, if a unit is lost
//
// A writer keeps its last bytes, so that it can go on after a DataNode fails:
//
//	Create, Append ─► writing ──Close──► complete
//	                   ▲   │ a DataNode fails
//	                   │   ▼
//	                   │  exclude that DataNode, and have the NameNode close the file with what the others hold
//	                   │   │
//	                   └── append the missing bytes in a new block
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
	Blocks   *blockio.Client
	Guard    *datanode.Guard
	Keys     *kms.Client
	Hadoop   hadoopconf.Conf
}

// A PermanentError says that trying again would not make a file readable or writable.
type PermanentError struct{ error }

func (r PermanentError) Unwrap() error { return r.error }
