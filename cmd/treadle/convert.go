package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/treadle-ml/treadle/internal/client/convert"
	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/inspect"
)

func newConvertCommand() *cobra.Command {
	var options convert.Options
	command := newReadingCommand("from", func(command *cobra.Command, files inspect.Inspector) error {
		last := len(files.Paths) - 1
		options.Sources, options.Destination = files.Paths[:last], files.Paths[last]
		options.Reading = files.Options
		options.Warn = files.Warn
		options.Progress = command.ErrOrStderr()
		started := time.Now()
		summary, err := convert.Run(command.Context(), files.Store, options)
		if err == nil {
			_, err = fmt.Fprintf(command.OutOrStdout(), "treadle: wrote %s to %s in %.1f s\n",
				summary, options.Destination, time.Since(started).Seconds())
		}
		return err
	})
	command.Use = "convert SRC… DST --format csv|csv2|tfrecord|parquet|idx"
	command.Short = "Convert IDX, CSV, TFRecord and Parquet files to a folder of parts"
	command.Long = "A SRC is a file, a folder or a glob of CSV, TFRecords, Parquet or MNIST's IDX files, " +
		"which may be in a zip.\n" +
		"DST is a folder. Each is local or on hdfs://, viewfs://, s3:// or gs://.\n" +
		"The flags of `treadle cat` say how to read the sources, except that its --format is --from here."

	flags := command.Flags()
	flags.StringVar(&options.Format, "format", "", "what to write: csv, csv2 (label|pixels), tfrecord, parquet or idx")
	flags.IntVar(&options.Shards, "shards", 0,
		"write `N` parts in each folder (default 10 for MNIST, else one for each 128 MiB read)")
	compression := flags.String("compression", "",
		"none, gzip, zlib, zstd, lz4 or snappy; TensorFlow itself reads the first three "+
			"(default none, but snappy for parquet)")
	flags.BoolVar(&options.Overwrite, "overwrite", false, "replace an earlier output, once the new one is whole")
	oneHot := flags.Bool("one-hot", false,
		"write labels as TensorFlowOnSpark 1 does; --one-hot=false undoes that in TFRecords")
	flags.StringArrayVar(&options.Strings, "strings", nil,
		"keep a `column` of CSV, or of decimals, as text in Examples or Parquet; repeat it for several")
	completeFlag(command, "format", "csv", "csv2", "tfrecord", "parquet", "idx")
	completeFlag(command, "compression", "none", "gzip", "zlib", "zstd", "lz4", "snappy")

	checkReading := command.Args
	command.Args = func(command *cobra.Command, paths []string) (err error) {
		switch {
		case len(paths) < 2 || paths[len(paths)-1] == "":
			return errors.New("convert needs a source and then a folder for the output")
		case !flags.Changed("format"):
			return errors.New("say what to write, with --format csv, csv2, tfrecord, parquet or idx")
		case flags.Changed("shards") && options.Shards < 1:
			return fmt.Errorf("--shards must be between 1 and %d", convert.MaxShards)
		case flags.Changed("one-hot"):
			options.OneHot = oneHot
		}
		options.Format = strings.ToLower(options.Format)
		if options.Format == "tfr" || options.Format == "tfrecords" {
			options.Format = convert.TFRecord
		}
		if !flags.Changed("compression") {
			*compression = "none"
			if options.Format == convert.Parquet {
				*compression = "snappy"
			}
		}
		options.Compression, err = codec.FindCompression(*compression)
		if err != nil {
			return err
		}
		if err := options.Validate(); err != nil {
			return err
		}
		return checkReading(command, paths)
	}
	return command
}
