package spec

import (
	"errors"
	"fmt"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Each function here returns the parser of one kind of value. A parser's error completes "must be ...".

func text(target *string) func(string) error {
	return func(value string) error {
		*target = value
		return nil
	}
}

func list(target *[]string) func(string) error {
	return func(value string) error {
		*target = strings.FieldsFunc(value, func(c rune) bool { return c == ',' || unicode.IsSpace(c) })
		return nil
	}
}

var (
	assignment = regexp.MustCompile(`^[A-Za-z_][\w.]*=`)
	// bareName is TonY's way to set a variable to nothing. After a value it could be part of that, unless
	// it is the one name that is used so.
	bareName       = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	secondVariable = regexp.MustCompile(`,[A-Z_][A-Z0-9_]*=`)
)

// variables splits only at a comma that NAME= follows, so that values may hold commas.
func variables(target *[]string) func(string) error {
	return func(value string) error {
		for part := range strings.SplitSeq(strings.TrimSuffix(value, ","), ",") {
			switch trimmed := strings.TrimLeft(part, " \t\n"); {
			case assignment.MatchString(trimmed), trimmed == "SKIP_HADOOP_PATH",
				bareName.MatchString(trimmed) && (len(*target) == 0 || bareName.MatchString((*target)[len(*target)-1])):
				*target = append(*target, trimmed)
			case len(*target) > 0:
				(*target)[len(*target)-1] += "," + part
			case part != "":
				return errors.New("a list such as A=1,B=2")
			}
		}
		return nil
	}
}

func atLeast(least int, target *int) func(string) error {
	return func(value string) error {
		number, err := strconv.ParseInt(value, 10, 32)
		*target = int(number)
		if err != nil || *target < least {
			return fmt.Errorf("a whole number of at least %d", least)
		}
		return nil
	}
}

func between(least, most int, target *int) func(string) error {
	return func(value string) error {
		if atLeast(least, target)(value) != nil || *target > most {
			return fmt.Errorf("a whole number from %d to %d", least, most)
		}
		return nil
	}
}

var memoryPattern = regexp.MustCompile(`(?i)^([1-9][0-9]{0,8})(?:(m|g)b?)?$`)

func megabytes(target *int64) func(string) error {
	return func(value string) error {
		match := memoryPattern.FindStringSubmatch(value)
		if match == nil {
			return errors.New("a size such as 512m or 4g")
		}
		*target, _ = strconv.ParseInt(match[1], 10, 64) // the pattern allows only numbers that fit
		if strings.EqualFold(match[2], "g") {
			*target <<= 10
		}
		return nil
	}
}

// minUnitlessMB is the smallest number without a unit that is believed to be megabytes, as TonY takes it.
// Python and a runner hardly fit in less, and whoever writes 4 or 64 means gigabytes.
const minUnitlessMB = 256

// memory is like megabytes, but refuses a small number without a unit.
func memory(target *int64) func(string) error {
	return func(value string) error {
		if number, err := strconv.Atoi(value); err == nil && number > 0 && number < minUnitlessMB {
			return fmt.Errorf("given a unit, since a plain number is megabytes; "+
				"write %dg for gigabytes, or %[1]dm if you do mean %[1]d MB", number)
		}
		return megabytes(target)(value)
	}
}

func duration(target *time.Duration) func(string) error {
	return func(value string) (err error) {
		*target, err = time.ParseDuration(value)
		if err != nil || *target < 0 {
			return errors.New("a duration with its unit, such as 30s")
		}
		return nil
	}
}

// timeout takes TonY's bare milliseconds, of which any negative number means none.
func timeout(target *time.Duration) func(string) error {
	return func(value string) error {
		if milliseconds, err := strconv.ParseInt(value, 10, 64); err == nil {
			value = fmt.Sprintf("%dms", max(milliseconds, 0))
		}
		if duration(target)(value) != nil {
			return errors.New("milliseconds, or a duration such as 30s")
		}
		return nil
	}
}

func interval(target *time.Duration) func(string) error {
	return func(value string) error {
		if timeout(target)(value) != nil || *target <= 0 {
			return errors.New("a positive number of milliseconds")
		}
		return nil
	}
}

func ports(target *PortRange) func(string) error {
	return func(value string) error {
		if value == "" {
			return nil
		}
		first, last, isRange := strings.Cut(value, "-")
		if !isRange {
			last = first
		}
		if atLeast(1, &target.First)(first) != nil || atLeast(target.First, &target.Last)(last) != nil ||
			target.Last > 65535 {
			return errors.New("a port, or a range such as 41000-41099")
		}
		return nil
	}
}

func interfaces(target *[]string) func(string) error {
	return func(value string) error {
		_ = list(target)(value) // any text is a list
		for _, choice := range *target {
			_, err := path.Match(choice, "")
			if _, notAddress := netip.ParseAddr(choice); notAddress == nil || strings.Contains(choice, "/") {
				_, err = netip.ParsePrefix(choice)
			}
			// NCCL's own marks, for "not" and "exactly", would match nothing here.
			if err != nil || choice[0] == '^' || choice[0] == '=' {
				return errors.New("a list of interfaces' names, patterns such as ib* or networks such as 10.1.0.0/16")
			}
		}
		return nil
	}
}

func boolean(target *bool) func(string) error {
	return func(value string) error {
		*target = strings.EqualFold(value, "true")
		if !*target && !strings.EqualFold(value, "false") {
			return errors.New("true or false")
		}
		return nil
	}
}

// oneOf takes any case, and stores the choice as it is spelled here.
func oneOf(target *string, choices ...string) func(string) error {
	return func(value string) error {
		at := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, value) })
		if at < 0 {
			return errors.New(strings.Join(choices[:len(choices)-1], ", ") + " or " + choices[len(choices)-1])
		}
		*target = choices[at]
		return nil
	}
}

// seconds takes TonY's bare seconds.
func seconds(target *time.Duration) func(string) error {
	return func(value string) error {
		if count, err := strconv.ParseInt(value, 10, 32); err == nil {
			value = fmt.Sprintf("%ds", max(count, 0))
		}
		if duration(target)(value) != nil {
			return errors.New("seconds, or a duration such as 5m")
		}
		return nil
	}
}

// paths splits at commas alone, since a path may hold spaces.
func paths(target *[]string) func(string) error {
	return func(value string) error {
		for item := range strings.SplitSeq(value, ",") {
			item = strings.TrimSpace(item)
			if item != "" {
				*target = append(*target, item)
			}
		}
		return nil
	}
}

// memoryCap is in megabytes, and negative for none.
func memoryCap(target *int64) func(string) error {
	return func(value string) (err error) {
		*target, err = strconv.ParseInt(value, 10, 64)
		if err != nil || *target > 0 && *target < minUnitlessMB {
			return memory(target)(value)
		}
		return nil
	}
}

// acl takes Hadoop's form. Settings are trimmed, so groups alone are written as ", group".
func acl(to *string) func(string) error {
	return func(value string) error {
		*to = value
		if len(strings.Fields(value)) > 2 {
			return errors.New("users and then groups, each separated by commas, with one space between the two lists")
		}
		return nil
	}
}
