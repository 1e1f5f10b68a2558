package list

import (
	"fmt"
	"path"
	"regexp"
	"strings"
)

// A tableFormat keeps files in a table's folder that are not part of the table. Only its log or its catalog tells which
// are, and that is in a place which a listing skips.
type tableFormat struct {
	// title completes "this folder is", and extras names the files that are not part of the table.
	title, extras string
	// export says how to get plain files. $table stands for the table's folder, and $format for its files' format.
	export string
	// marker is the subfolder that shows a folder to be such a table, if there is one.
	marker string
	// reach is how many folders other than key=value ones the format puts between a table's folder and its files.
	reach int
}

const (
	inSpark       = "in Spark, run "
	writeSnapshot = `.write.parquet("NEW_FOLDER")`
)

var (
	markedFormats = []*tableFormat{
		{
			title: "a Delta table", marker: "_delta_log", reach: 1, // for a random prefix
			extras: "rows that were deleted or replaced, or never committed",
			export: inSpark + `spark.read.format("delta").load("$table")` + writeSnapshot,
		},
		{
			title: "a Hudi table", marker: ".hoodie", reach: 4, // for partitions such as 2026/12/01/23
			extras: "several versions of each row, and not the latest updates",
			export: inSpark + `spark.read.format("hudi").load("$table")` + writeSnapshot,
		},
		{
			title: "the output of Spark structured streaming", marker: "_spark_metadata",
			extras: "rows of batches that failed or were repeated",
			export: inSpark + `spark.read.format("$format").load("$table")` + writeSnapshot +
				" with the options that it was written with, or have the stream append there with foreachBatch",
		},
	}
	iceberg = &tableFormat{
		title:  "an Iceberg table",
		extras: "rows of old snapshots, and rows that were deleted",
		export: inSpark + `spark.table("CATALOG.DATABASE.NAME")` + writeSnapshot,
	}
	hiveACID = &tableFormat{
		title:  "part of a Hive ACID table",
		extras: "rows that were deleted, aborted or compacted",
		export: "in Hive, run CREATE TABLE plain STORED AS PARQUET LOCATION 'NEW_FOLDER' " +
			"TBLPROPERTIES ('transactional'='false') AS SELECT * FROM DATABASE.NAME",
	}
)

const icebergData, icebergMetadata = "data", "metadata"

var (
	icebergVersion = regexp.MustCompile(`^(v\d+|\d+-[0-9a-f-]{36})(\.gz)?\.metadata\.json(\.gz)?$`)
	acidFolder     = regexp.MustCompile(`^(?:base_(-?\d+)|(?:delete_)?delta_(\d+)_\d+(?:_\d+)?)(?:_v\d+)?$`)
	hiveFile       = regexp.MustCompile(`^(bucket_\d{5}|\d{6}_\d+)`)
)

// isACID tells Hive's folders from a user's base_1 or delta_20260101_20260102. Hive pads its numbers to seven digits,
// and has its own names for files.
func isACID(folder, file string) bool {
	match := acidFolder.FindStringSubmatch(folder)
	if match == nil {
		return false
	}
	number := match[1] + match[2]
	return len(number) == 7 && number[0] == '0' || len(number) >= 7 && hiveFile.MatchString(file)
}

// refuse returns the error for a table, given one of its files and the subfolder that has shown what it is.
func (f *tableFormat) refuse(table, sign, file string) error {
	format := "parquet"
	for _, other := range []string{"csv", "json", "orc", "avro"} {
		if strings.Contains(path.Base(file), "."+other) {
			format = other
		}
	}
	export := strings.NewReplacer("$table", table, "$format", format).Replace(f.export)
	return Refuse(fmt.Errorf("%s is %s, as its folder %s shows, and its files may hold %s; "+
		"export it as plain Parquet, and read that: %s", table, f.title, sign, f.extras, export))
}
