// Package formats lists the formats that Treadle reads, and picks the one that a file has.
package formats

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/format/csv/detect"
	"github.com/treadle-ml/treadle/internal/data/format/example"
	"github.com/treadle-ml/treadle/internal/data/format/parquet"
)

// List has every format. A file that none of them claims is taken for the first.
var List = []format.Format{
	detect.Format{},
	example.Format{},
	parquet.Format{},
}

// Recognise returns a file's format. It refuses a file that plainly has another than the stated one, or a foreign one.
func Recognise(file *format.Source) (format.Format, error) {
	stated := named(file.Stated)
	for _, each := range List {
		if !each.Claims(file) {
			continue
		}
		if stated != nil && stated != each {
			return nil, fmt.Errorf("this is a %s file, but format=%q", each.Naming().Title, file.Stated)
		}
		return each, nil
	}
	if err := refuseForeign(file.Path, file.Head); err != nil {
		return nil, err
	}
	if stated == nil {
		return List[0], nil
	}
	return stated, nil
}

// IsColumnar says that a format's files are tables.
func IsColumnar(of format.Format) bool {
	_, isColumnar := of.(format.Columnar)
	return isColumnar
}

// IsTable says that a columnar format claims a file.
func IsTable(file *format.Source) bool {
	return slices.ContainsFunc(List, func(each format.Format) bool { return IsColumnar(each) && each.Claims(file) })
}

// NamesTable says that the stated format, or else a file's name, is that of a table.
func NamesTable(stated, path string) bool {
	return IsColumnar(named(stated)) || slices.ContainsFunc(List, func(each format.Format) bool {
		return IsColumnar(each) && each.(format.Columnar).IsUsualName(path)
	})
}

func named(option string) format.Format {
	for _, each := range List {
		if slices.Contains(each.Naming().Options, option) {
			return each
		}
	}
	return nil
}

// Validate refuses a value of format= that no format has. It allows "".
func Validate(option string) error {
	if option == "" || named(option) != nil {
		return nil
	}
	var options []string
	for _, each := range List {
		for _, own := range each.Naming().Options {
			options = append(options, strconv.Quote(own))
		}
	}
	return fmt.Errorf("format must be %s, not %q", enumerate(options, "or"), option)
}

func titles() string {
	var all []string
	for _, each := range List {
		all = append(all, each.Naming().Title)
	}
	return enumerate(all, "and")
}

func enumerate(words []string, conjunction string) string {
	last := len(words) - 1
	return strings.Join(words[:last], ", ") + " " + conjunction + " " + words[last]
}
