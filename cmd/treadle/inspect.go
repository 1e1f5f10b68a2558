package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/treadle-ml/treadle/internal/data/feedhost"
	"github.com/treadle-ml/treadle/internal/data/filter"
	"github.com/treadle-ml/treadle/internal/data/inspect"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/storage"
)

func newCatCommand() *cobra.Command {
	var limit uint
	command := newInspectCommand(func(command *cobra.Command, files inspect.Inspector) error {
		if !command.Flags().Changed("limit") {
			limit = math.MaxInt
		}
		return files.WriteRows(command.Context(), command.OutOrStdout(), int(min(limit, math.MaxInt)))
	})
	command.Use, command.Short = "cat PATH…", "Print decoded rows in file order, one JSON object a line"
	command.Flags().UintVarP(&limit, "limit", "n", 0, "print no more than `N` rows")
	return command
}

func newSchemaCommand() *cobra.Command {
	command := newInspectCommand(func(command *cobra.Command, files inspect.Inspector) error {
		return files.WriteSchema(command.Context(), command.OutOrStdout())
	})
	command.Use, command.Short = "schema PATH…", "Print the inferred format and features, ready to paste into Python"
	return command
}

// namedArgument finds the advice in an error, which speaks of a Feed's arguments.
var namedArgument = regexp.MustCompile(`(?:give|with|or|and|,) ` +
	`(format|dialect|header|delimiter|encoding|skip_rows|decimal|quote|escape|comment|blank_rows)=`)

// withFlags adds the flags that stand for the arguments which an error names.
func withFlags(err error, formatFlag string) error {
	var flags []string
	for _, argument := range namedArgument.FindAllStringSubmatch(fmt.Sprint(err), -1) {
		flag := "--" + strings.NewReplacer("_", "-", "format", formatFlag).Replace(argument[1]) + "=VALUE"
		if !slices.Contains(flags, flag) {
			flags = append(flags, flag)
		}
	}
	if len(flags) == 0 {
		return err
	}
	return fmt.Errorf("%w (here that is %s)", err, strings.Join(flags, ", "))
}

func newInspectCommand(run func(*cobra.Command, inspect.Inspector) error) *cobra.Command {
	return newReadingCommand("format", run)
}

// newReadingCommand has a flag for each of a Feed's arguments that says how files are written.
func newReadingCommand(formatFlag string, run func(*cobra.Command, inspect.Inspector) error) *cobra.Command {
	command := &cobra.Command{
		Long: "A PATH is a file, a folder or a glob, local or on hdfs://, viewfs://, s3:// or gs://.\n" +
			"Each flag is the argument of treadle.Feed with that name. What is not given is found from the content.",
	}
	var options scan.Options
	flags := command.Flags()
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	flags.StringVar(&options.Format, formatFlag, "", "csv, parquet, tfrecord or tfrecord-raw")
	completeFlag(command, formatFlag, "csv", "parquet", "tfrecord", "tfrecord-raw")
	flags.StringVar(&options.Dialect, "dialect", "", "rfc4180, spark or hive")
	completeFlag(command, "dialect", "rfc4180", "spark", "hive")
	header := flags.Bool("header", false, "the first row has the column names; --header=false if it is data")
	flags.StringArrayVar(&options.Delimiters, "delimiter", nil,
		"the `text` between cells, such as ';', '\\t', '\\x02' or '\\s+'; repeat it to accept several")
	flags.StringVar(&options.Encoding, "encoding", "", "such as utf-8, utf-16, windows-1252, shift_jis or bytes")
	skipRows := flags.Int("skip-rows", 0, "skip `N` lines at the top of each file")
	flags.StringVar(&options.Decimal, "decimal", "", "the decimal `mark`: . or ,")
	flags.StringArrayVar(&options.NullValues, "null-values", nil,
		"a `spelling` of a missing value; repeat it for several")
	quote := flags.String("quote", `"`, "the `character` around cells, or '' for none")
	flags.StringVar(&options.Escape, "escape", "", "the `character` that escapes quotes and delimiters")
	flags.StringVar(&options.Comment, "comment", "", "skip lines that start with this `text`")
	flags.StringVar(&options.BlankRows, "blank-rows", "", "skip or keep rows of nothing but delimiters")
	flags.IntVar(&options.MaxBadRows, "max-bad-rows", 0, "skip up to `N` bad rows")
	filters := flags.StringArray("filters", nil,
		"read only the rows that meet these `conditions`, such as '[(\"dt\", \">=\", \"2026-12-01\")]'")

	command.Args = func(_ *cobra.Command, paths []string) (err error) {
		if len(paths) == 0 {
			return fmt.Errorf("%s needs a file, a folder or a glob", command.Name())
		}
		for _, path := range paths {
			if (strings.EqualFold(path, "false") || strings.EqualFold(path, "true")) && flags.Changed("header") {
				return errors.New("write --header=true or --header=false, with an equals sign")
			}
		}
		if flags.Changed("header") {
			options.Header = header
		}
		if flags.Changed("skip-rows") {
			options.SkipRows = skipRows
		}
		if flags.Changed("quote") {
			options.Quote = quote
		}
		if len(*filters) > 1 {
			return errors.New("give --filters once, with all the conditions in one list")
		}
		if len(*filters) == 1 {
			options.Filters, err = filter.Parse((*filters)[0])
		}
		return cmp.Or(err, options.Validate())
	}
	command.RunE = func(_ *cobra.Command, paths []string) error {
		folder, err := os.Getwd()
		if err != nil {
			return err
		}
		for i, path := range paths {
			paths[i] = storage.Resolve(folder, path)
		}
		store := feedhost.NewEnvironmentStore()
		defer store.Close() //nolint:errcheck // it was only read
		warn := func(message string) { command.PrintErrln("treadle: warning:", message) }
		files := inspect.Inspector{Store: store, Paths: paths, Options: options, Warn: warn}
		return withFlags(run(command, files), formatFlag)
	}
	return command
}
