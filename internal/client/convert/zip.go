package convert

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/treadle-ml/treadle/internal/storage"
)

// arraysInZip passes over the members that are not IDX. Nothing is unpacked to disk.
func (c *conversion) arraysInZip(ctx context.Context, file storage.Info) (arrays []array, _ error) {
	members, stored, err := c.openZip(ctx, file)
	if err != nil {
		return nil, err
	}
	defer stored.Close() //nolint:errcheck // it was only read
	for index, member := range members {
		if strings.HasSuffix(member.Name, "/") || strings.HasPrefix(path.Base(member.Name), ".") ||
			len(members) > fewFiles && !arrayName.MatchString(member.Name) {
			continue
		}
		candidate := array{path: file.Path + "/" + member.Name, open: func(ctx context.Context) (io.ReadCloser, error) {
			return c.openMember(ctx, file, index)
		}}
		if found, err := candidate.sniff(ctx); err != nil {
			return nil, err
		} else if found == arrayContent {
			arrays = append(arrays, candidate)
		}
	}
	if len(arrays) == 0 {
		return nil, fmt.Errorf("%s is a zip file without IDX files; if it holds other data, unpack it", file.Path)
	}
	return arrays, nil
}

func (c *conversion) openZip(ctx context.Context, file storage.Info) ([]*zip.File, io.Closer, error) {
	stored := c.store.File(file.Path, storage.Pin{}).SequentialReaderAt(ctx)
	archive, err := zip.NewReader(stored, file.Size)
	if errors.Is(err, zip.ErrFormat) {
		err = fmt.Errorf("%s is a zip file that is cut short or damaged; fetch or copy it again", file.Path)
	}
	if err != nil {
		return nil, nil, errors.Join(err, stored.Close())
	}
	return archive.File, stored, nil
}

// openMember opens the zip anew, so that members that are read in turns each have their own stream.
func (c *conversion) openMember(ctx context.Context, file storage.Info, index int) (io.ReadCloser, error) {
	members, stored, err := c.openZip(ctx, file)
	if err != nil {
		return nil, err
	}
	if index >= len(members) {
		return nil, errors.Join(errChanged, stored.Close())
	}
	const encrypted = 1
	member, err := members[index].Open()
	if err == nil && members[index].Flags&encrypted != 0 {
		err = errors.New("it is encrypted")
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s/%s: %w; unpack the zip file, and name its files",
			file.Path, members[index].Name, err), stored.Close())
	}
	return struct {
		io.Reader
		io.Closer
	}{member, stored}, nil
}
