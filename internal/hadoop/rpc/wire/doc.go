// Package wire holds the protobuf messages of Hadoop's RPC, YARN and HDFS, with only the fields in use.
//
// Only field numbers and types go on the wire, so the names are our own. The file and package
// names must differ from Hadoop's: the HDFS client registers those, and a duplicate panics.
package wire

//go:generate go run ./generate treadle_datanode.proto treadle_ipc.proto treadle_namenode.proto treadle_security.proto treadle_yarn.proto
