package example

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/kernel"
)

// maxParts bounds the memory that a list of countless strings or unpacked numbers takes to read.
const maxParts = 1 << 12

// A list is the values of one Feature message, in any encoding that protobuf allows.
type list struct {
	// kind is 0 for a Feature that has no list.
	kind  uint64
	count int
	// parts holds each string, or each run of numbers. If there are maxParts, there may be more,
	// which have to be found again in fields.
	parts  [][]byte
	fields []byte
	// small holds the values, if isSmall says that they are one run of small integers.
	small   []uint16
	isSmall bool
}

func isKind(tag uint64) bool { return tag == bytesList || tag == floatList || tag == int64List }

func isPart(kind, tag uint64) bool {
	return tag == firstField || kind == floatList && tag == unpackedFloat || kind == int64List && tag == unpackedInt64
}

func countValues(kind uint64, part []byte) int {
	if kind == bytesList {
		return 1
	}
	return countNumbers(kind, part)
}

// A run of integers is worth a kernel from minSmallBytes on, and maxSmallBytes bounds its output.
const minSmallBytes, maxSmallBytes = 16, 1 << 20

// countPart counts the values of the next part. It also reads small integers, which costs no more than counting them.
func (l *list) countPart(part []byte) int {
	l.isSmall = false
	if l.kind == int64List && len(l.parts) == 0 && minSmallBytes <= len(part) && len(part) <= maxSmallBytes {
		l.small = slices.Grow(l.small[:0], len(part)+kernel.Slack)
		if count := kernel.SmallVarints(part, l.small[:cap(l.small)]); count >= 0 {
			l.small, l.isSmall = l.small[:count], true
			return count
		}
	}
	return countValues(l.kind, part)
}

func (l *list) read(feature []byte) error {
	// The usual encoding of a short list: one string, or one run of numbers.
	if size := len(feature) - 4; size >= 0 && size < 0x7e {
		kind := uint64(binary.LittleEndian.Uint32(feature)) ^ (uint64(size+2)<<8 | firstField<<16 | uint64(size)<<24)
		if isKind(kind) {
			l.kind, l.parts = kind, l.parts[:0]
			l.count, l.parts = l.countPart(feature[4:]), append(l.parts, feature[4:])
			if l.count < 0 {
				return errMalformed
			}
			return nil
		}
	}
	l.kind, l.count, l.parts = 0, 0, l.parts[:0]
	for len(feature) > 0 {
		tag, values, rest := nextField(feature)
		if tag == 0 {
			return errMalformed
		}
		if !isKind(tag) {
			values = nil
		} else if tag != l.kind { // the kinds are a oneof, of which the last one counts
			l.kind, l.count, l.parts, l.fields = tag, 0, l.parts[:0], feature
		}
		for len(values) > 0 {
			var part []byte
			tag, part, values = nextField(values)
			if tag == 0 {
				return errMalformed
			} else if !isPart(l.kind, tag) {
				continue
			}
			count := l.countPart(part)
			if count < 0 {
				return errMalformed
			}
			l.count += count
			if len(l.parts) < maxParts {
				l.parts = append(l.parts, part)
			}
		}
		feature = rest
	}
	return nil
}

// fits says whether the list's kind can be read into the column.
func (l *list) fits(column *batch.Column) bool {
	return l.count == 0 && !column.Strict || accepts(column.Feature, l.kind)
}

func (l *list) kindError(column *batch.Column) error {
	return fmt.Errorf("the record holds %s, which cannot be read as %s; ask for %s",
		kindNames[l.kind], column.DType, kindDTypes[l.kind])
}

// store puts the values in the column, from its element first on.
func (l *list) store(into *batch.Builder, column *batch.Column, first int) error {
	if len(l.parts) == maxParts {
		return l.storePartByPart(into, column, first)
	}
	if l.count == 0 || l.isSmall && column.SetSmall(first, l.small) {
		return nil
	}
	return setValues(l.kind, l.parts, into, column, first, l.count)
}

func (l *list) storePartByPart(into *batch.Builder, column *batch.Column, first int) error {
	for fields := l.fields; len(fields) > 0; {
		var kind, tag uint64
		var values []byte
		for kind, values, fields = nextField(fields); kind == l.kind && len(values) > 0; {
			tag, l.parts[0], values = nextField(values)
			if !isPart(kind, tag) {
				continue
			}
			count := countValues(kind, l.parts[0])
			if count == 0 {
				continue
			}
			if err := setValues(kind, l.parts[:1], into, column, first, count); err != nil {
				return err
			}
			first += count
		}
	}
	return nil
}
