package parquet

import (
	"slices"
	"time"

	thrift "github.com/parquet-go/parquet-go/format"

	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/meta"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/schema"
)

const (
	secondsPerDay = 24 * 60 * 60
	microsPerDay  = secondsPerDay * 1_000_000
	// julianDayOf1970 is the day from which an INT96 counts.
	julianDayOf1970 = 2_440_588
	// firstGregorianDay is 1582-10-15, and dayOf1900 is the first from which old and new Java agree on time zones.
	firstGregorianDay, dayOf1900 = -141_427, -25_567
)

// A calendar says how a file counts ancient days. Spark 2, and later ones in their legacy mode, use the Julian calendar
// before 1582, where everyone else extends the Gregorian one backwards.
type calendar struct {
	isOld, isOldForInt96 bool
	// isUTC says that the writer's time zone is known to have been UTC.
	isUTC bool
}

func calendarOf(footer *meta.Footer) calendar {
	version, isSparks := property(footer, "org.apache.spark.version")
	_, isOld := property(footer, "org.apache.spark.legacyDateTime")
	_, isOldForInt96 := property(footer, "org.apache.spark.legacyINT96")
	zone, _ := property(footer, "org.apache.spark.timeZone")
	return calendar{ // Spark compares its versions as text too
		isOld: isOld || isSparks && version < "3.0.0", isOldForInt96: isOldForInt96 || isSparks && version < "3.1.0",
		isUTC: slices.Contains([]string{"UTC", "Etc/UTC", "GMT", "Z", "+00:00"}, zone),
	}
}

func (c calendar) isOldFor(column schema.Type) bool {
	if column.Physical == thrift.Int96 {
		return c.isOldForInt96
	}
	// Spark has had local timestamps only since it changed its calendar.
	return c.isOld && (column.Kind == schema.Timestamp && !column.IsLocal || column.Kind == schema.Date)
}

// isUnknownBefore1900 says that a column's earliest times cannot be told without the history of a time zone.
func (c calendar) isUnknownBefore1900(column schema.Type) bool {
	return column.Kind == schema.Timestamp && c.isOldFor(column) && !c.isUTC
}

// isBefore takes a timestamp as a plain page has it.
func isBefore(day int64, value []byte, of schema.Type) bool {
	return floorDivide(readInteger(value), int64(24*time.Hour/of.Unit)) < day
}

// rebase is rebaseDay for a time in UTC, of which so many make a day.
func rebase(count, perDay int64) int64 {
	day := floorDivide(count, perDay)
	return count + (rebaseDay(day)-day)*perDay
}

// rebaseDay returns the Gregorian day that is written as a day of the old calendar is.
func rebaseDay(day int64) int64 {
	if day >= firstGregorianDay {
		return day
	}
	// The Julian calendar repeats every four years. These count from 1 March of the year 0, so a leap day comes last.
	const daysBefore1970, fourYears = 719_470, 4*365 + 1
	cycles := floorDivide(day+daysBefore1970, fourYears)
	inCycle := day + daysBefore1970 - cycles*fourYears
	years := min(inCycle/365, 3)
	march := time.Date(int(4*cycles+years), time.March, 1, 0, 0, 0, 0, time.UTC)
	return march.Unix()/secondsPerDay + inCycle - 365*years
}

func floorDivide(number, divisor int64) int64 {
	if number%divisor < 0 {
		return number/divisor - 1
	}
	return number / divisor
}
