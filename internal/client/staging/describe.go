package staging

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"

	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	"github.com/treadle-ml/treadle/internal/storage"
)

// lookupTimeout bounds Describe's questions to storage.
const lookupTimeout = 15 * time.Second

// Describe returns a line for each file: its name in the container, its source and size, and what staging would do
// with it.
func (p *Plan) Describe() []string {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	lines := make([]string, len(p.items))
	for index, each := range p.items {
		name := "./" + each.Name
		if each.Name == jobmanifest.SourceName {
			name = "."
		}
		if each.Archive {
			name += "/"
		}
		if each.Type != "" {
			name += " (" + each.Type + " only)"
		}
		lines[index] = fmt.Sprintf("%s from %s, %s, %s",
			name, each.source.Path, humanize.Bytes(uint64(each.source.Size)), p.describeState(ctx, each))
	}
	return lines
}

func (p *Plan) describeState(ctx context.Context, each *item) string {
	switch {
	case each.inPlace:
		return "fetched from there"
	case !each.Cached:
		return "sent with each job"
	}
	switch _, err := p.store.Stat(ctx, each.Path); {
	case err == nil:
		return "already cached in " + storage.Join(p.cache, each.key())
	case errors.Is(err, os.ErrNotExist):
		return "not cached yet"
	default:
		return "perhaps cached (" + err.Error() + ")"
	}
}
