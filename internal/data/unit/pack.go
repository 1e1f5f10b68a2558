package unit

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
)

// A packed listing starts with three varints: the version, the number of inputs and the number of files. The files
// follow, input after input. Each has four varints: its size, the lengths of the prefix and the suffix that its path
// shares with the path before, and the length of the rest. Then come the bytes of that rest, and four more varints:
// its time and the three parts of its fingerprint, each XORed with that of the file before.
const (
	packVersion  = 2
	maxPathBytes = 1 << 16
)

var errDamaged = errors.New("the list of files is damaged")

// Pack writes the listing for [Unpack].
func (l *Listing) Pack(to io.Writer) error {
	buffered := bufio.NewWriter(to)
	put := func(numbers ...int) {
		packed := buffered.AvailableBuffer()
		for _, number := range numbers {
			packed = binary.AppendUvarint(packed, uint64(number))
		}
		_, _ = buffered.Write(packed) // Flush reports a failure
	}
	put(packVersion, len(l.inputs), l.Len())
	for _, input := range l.inputs {
		before, earlier := "", storage.Version{}
		for i := range l.Len() {
			file := input.At(i)
			start, end := list.SharedEnds(before, file.Path)
			put(int(file.Size), start, end, len(file.Path)-start-end)
			_, _ = buffered.WriteString(file.Path[start : len(file.Path)-end]) // as above
			version := file.Version()
			put(int(version.Time^earlier.Time), int(version.ID^earlier.ID), int(version.StatusTime^earlier.StatusTime),
				int(version.Host^earlier.Host))
			before, earlier = file.Path, version
		}
	}
	return buffered.Flush()
}

// Unpack reads a listing.
func Unpack(from io.Reader) (_ *Listing, err error) {
	buffered := bufio.NewReader(from)
	get := func() (number uint64) {
		if err == nil {
			number, err = binary.ReadUvarint(buffered)
		}
		return number
	}
	if version := get(); err == nil && version != packVersion {
		return nil, fmt.Errorf("the list of files is of version %d, from another release of Treadle", version)
	}
	var inputs []*list.Files
	var middle []byte
	for wanted, count := get(), get(); uint64(len(inputs)) < wanted && err == nil; {
		files, path, version := &list.Files{}, "", storage.Version{}
		for uint64(files.Len()) < count && err == nil {
			size, start, end, length := get(), get(), get(), get()
			if max(start, end) > uint64(len(path)) || length > maxPathBytes {
				return nil, errDamaged
			}
			middle = slices.Grow(middle[:0], int(length))[:length]
			if err == nil {
				_, err = io.ReadFull(buffered, middle)
			}
			path = path[:start] + string(middle) + path[len(path)-int(end):]
			version.Time ^= int64(get())
			version.ID ^= get()
			version.StatusTime ^= uint32(get())
			version.Host ^= uint32(get())
			files.Add(storage.Info{
				Path: path, Size: int64(size), ModTime: time.Unix(0, version.Time), Fingerprint: version.Fingerprint,
			})
		}
		inputs = append(inputs, files)
	}
	if err != nil || len(inputs) == 0 {
		return nil, errors.Join(errDamaged, err)
	}
	return NewListing(inputs...), nil
}
