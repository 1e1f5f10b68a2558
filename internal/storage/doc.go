// Package storage reads and writes files by absolute path: locally, on HDFS, on S3 and on GCS, and through the mount
// tables of viewfs. Start reading at [Store], which is all that most callers use. A caller that reads
// many ranges of one file keeps a [File].
//
// This package holds what is the same everywhere: paths, mount tables, retries, and reads that resume after a fault
// and never mix two versions of a file. It imports no back end, so using a Store does not link the cloud SDKs.
//
//	callers, list (globs), watch (new files), tfplugin
//	                     │
//	                   Store          backends.NewStore builds one from the table of drivers
//	                     │
//	                  Backend         the interface; storagetest.Run checks an implementation
//	           ┌─────────┴─────────┐
//	         Tree            bucket.Backend
//	     (FileSystem)        (bucket.Bucket)
//	      local, hdfs            s3, gcs
//
// To add a back end, write a package that exports a [Driver] for your [Backend], add the driver to the table in
// package backends, and call storagetest.Run in your package's test.
package storage
