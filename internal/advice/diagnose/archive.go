package diagnose

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/treadle-ml/treadle/internal/advice/report"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	reportFile  = "report.json"
	copyTimeout = 5 * time.Minute
)

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9.-]+`)

// attachPythonLog adds a node's log to the archive, under a name that is safe to unpack whatever the node calls itself.
func (d *diagnosis) attachPythonLog(index int, node, log string) {
	if log != "" {
		d.logs[fmt.Sprintf("nodes/%d-%.60s-python.log", index, unsafeInName.ReplaceAllString(node, "_"))] = log
	}
}

// files returns the archive's content by name. The report must have been cleaned of secrets.
func (d *diagnosis) files() map[string]string {
	files := map[string]string{reportFile: asJSON(d.report), "summary.txt": d.report.text(true)}
	for name, settings := range d.settings {
		files[name] = asJSON(cleanAll(&d.secrets, settings))
	}
	for name, log := range d.logs {
		files[name] = d.secrets.clean(log)
	}
	return files
}

// An archive is the .tar.gz file in which the findings are passed on.
type archive struct {
	name, path string
	time       time.Time
}

// prepareArchive names the archive and tests that it can be written, so that no check is run in vain.
func prepareArchive(folder string, now time.Time) (_ archive, err error) {
	a := archive{name: report.NewFolder("diag", now, nil).Name, time: now}
	if !storage.IsLocal(folder) {
		return a, jobspec.Usagef("--local_folder must be on this machine; give %s as --remote_folder", folder)
	}
	a.path, err = filepath.Abs(storage.Join(folder, a.name+".tar.gz"))
	if err == nil {
		err = os.MkdirAll(filepath.Dir(a.path), 0o777)
	}
	if err == nil {
		err = cmp.Or(os.WriteFile(a.path, nil, 0o600), os.Remove(a.path))
	}
	if err != nil {
		return a, jobspec.Usagef(
			"cannot write the archive; give a folder that you can write as --local_folder: %w", err)
	}
	return a, nil
}

func (a archive) write(files map[string]string) error {
	file, err := os.OpenFile(a.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("cannot write the archive: %w", err)
	}
	compressed := gzip.NewWriter(file)
	packed := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err == nil {
			err = packed.WriteHeader(&tar.Header{
				Name: a.name + "/" + name, Mode: 0o600, Size: int64(len(files[name])), ModTime: a.time,
			})
		}
		if err == nil {
			_, err = io.WriteString(packed, files[name])
		}
	}
	err = cmp.Or(err, packed.Close(), compressed.Close(), file.Close())
	if err != nil {
		return errors.Join(fmt.Errorf("cannot write the archive: %w", err), os.Remove(a.path))
	}
	return nil
}

// copyTo copies the archive to a folder on any file system, and returns the copy's path.
func (a archive) copyTo(ctx context.Context, store *storage.Store, folder string) (copied string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, copyTimeout)
	defer cancel()
	if err := store.MakeFolder(ctx, folder); err != nil {
		return "", err
	}
	copied = storage.Join(folder, filepath.Base(a.path))
	return copied, store.Write(ctx, copied, func(to io.Writer) error {
		file, err := os.Open(a.path)
		if err != nil {
			return err
		}
		_, err = io.Copy(to, file)
		return errors.Join(err, file.Close())
	})
}
