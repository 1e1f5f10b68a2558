package manifest

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/storage"
)

// An Outline is the part of a manifest that every version of Treadle writes alike. It is enough to tell whether a job
// still needs its files.
type Outline struct {
	ID     string          `json:"id"`
	Local  bool            `json:"local"`
	Hadoop hadoopconf.Conf `json:"hadoop"`
	Files  []File          `json:"files"`
}

// ReadOutline reads the manifest in a job's staging folder. The outline is empty if the folder has no manifest.
func ReadOutline(ctx context.Context, store *storage.Store, folder string) (Outline, error) {
	var outline Outline
	content, err := store.ReadFile(ctx, storage.Join(folder, manifestFile))
	if errors.Is(err, fs.ErrNotExist) {
		return outline, nil
	} else if err != nil {
		return outline, err
	}
	_ = json.Unmarshal(content, &outline) // a job cannot run from a damaged manifest
	return outline, nil
}

// Owns tells a staging folder of Treadle's from a folder that another program has named after a job.
func (o Outline) Owns(folder storage.Info) bool {
	isManifest := func(file File) bool { return file.Name == manifestName }
	return o.ID == folder.Name() && slices.ContainsFunc(o.Files, isManifest)
}
