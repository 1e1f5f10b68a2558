package results

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/treadle-ml/treadle/internal/data/encode"
	"github.com/treadle-ml/treadle/internal/storage"
)

const schemaName = "_schema.json"

type storedSchema struct {
	Columns []encode.Column `json:"columns"`
}

// Schema returns the columns that every part must have. The first that are proposed become those, and are stored so
// that a new master or a later job keeps to them. It is safe for concurrent use.
func (f *Folder) Schema(ctx context.Context, proposed []encode.Column) ([]encode.Column, error) {
	f.schemaLock.Lock()
	defer f.schemaLock.Unlock()
	if f.schema != nil {
		return f.schema, nil
	}
	path := storage.Join(f.Folder, schemaName)
	content, err := f.store.ReadFile(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		if len(f.Found) > 0 {
			return nil, fmt.Errorf(`%s has parts but no %s, so new parts might not match them; `+
				`restore that file, give another path, or mode="overwrite"`, f.Folder, schemaName)
		}
		if content, err = json.Marshal(storedSchema{proposed}); err == nil {
			err = f.store.WriteFile(ctx, path, append(content, '\n'))
		}
	}
	if err != nil {
		return nil, err
	}
	var stored storedSchema
	if json.Unmarshal(content, &stored) != nil || len(stored.Columns) == 0 {
		return nil, fmt.Errorf(`%s is damaged; restore it, give another path, or mode="overwrite"`, path)
	}
	f.schema = stored.Columns
	return f.schema, nil
}
