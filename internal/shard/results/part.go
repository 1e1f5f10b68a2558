package results

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/storage"
)

// heldBytes is how much of a part is buffered before its upload starts. Most parts are smaller, and are written at
// once.
const heldBytes = 4 << 20

// Names say what an output's files are called.
type Names struct {
	Folder string `json:"folder"`
	Format string `json:"format"`
	Digits int    `json:"digits"`
	// Origin is the Job in the folder's manifest.
	Origin string `json:"origin,omitempty"`
}

func (n Names) part(number int) string {
	return storage.Join(n.Folder, fmt.Sprintf("part-%0*d.%s", n.Digits, number, n.Format))
}

func (n Names) skipped(number int) string {
	return storage.Join(n.Folder, fmt.Sprintf("_skipped-%0*d.jsonl", n.Digits, number))
}

// Skipped is a line of a _skipped file.
type Skipped struct {
	File string `json:"file"`
	// Line or Byte is where in the file it is. Neither is set for a file that was not read at all.
	Line *int64 `json:"line,omitempty"`
	Byte *int64 `json:"byte,omitempty"`
	Rows int    `json:"rows"`
	// After is how many of the part's results come before it.
	After int    `json:"after"`
	Cause string `json:"cause"`
}

// ListSkipped stores a piece's bad rows, if it has any.
func (n Names) ListSkipped(ctx context.Context, store *storage.Store, number int, rows []Skipped) error {
	if len(rows) == 0 {
		return nil
	}
	var lines bytes.Buffer
	for _, row := range rows {
		if err := json.NewEncoder(&lines).Encode(row); err != nil {
			return err
		}
	}
	return store.WriteFile(ctx, n.skipped(number), lines.Bytes())
}

// A Part gathers the results of one piece, and appears when it is published.
type Part struct {
	// ctx is that of all its writes.
	ctx  context.Context
	held []byte

	store *storage.Store
	path  string
	// upload is nil until the part has outgrown heldBytes.
	upload *io.PipeWriter
	stored chan error
}

// NewPart returns a part that must be published or discarded.
func (n Names) NewPart(ctx context.Context, store *storage.Store, number int) *Part {
	return &Part{ctx: ctx, store: store, path: n.part(number)}
}

// Write buffers content, and sends it to storage once there is much of it.
func (p *Part) Write(content []byte) (int, error) {
	if len(p.held)+len(content) < heldBytes {
		p.held = append(p.held, content...)
		return len(content), nil
	}
	if err := p.flush(); err != nil {
		return 0, err
	}
	return p.upload.Write(content)
}

func (p *Part) flush() error {
	if p.upload == nil {
		var content *io.PipeReader
		content, p.upload = io.Pipe()
		p.stored = make(chan error, 1)
		go func() {
			err := p.store.Write(p.ctx, p.path, func(to io.Writer) error {
				_, err := io.CopyBuffer(struct{ io.Writer }{to}, content, make([]byte, 1<<20))
				return err
			})
			content.CloseWithError(err)
			p.stored <- err
		}()
	}
	_, err := p.upload.Write(p.held)
	p.held = p.held[:0]
	return err
}

// Publish stores the rest of the part, and makes it appear whole under its name.
func (p *Part) Publish() error {
	if p.upload == nil {
		return p.store.WriteFile(p.ctx, p.path, p.held)
	}
	return p.end(p.flush())
}

// Discard leaves nothing of a part that has not been published.
func (p *Part) Discard() {
	if p.upload != nil {
		_ = p.end(errors.New("the part was given up")) // that is the error that it would return
	}
}

func (p *Part) end(failure error) error {
	p.upload.CloseWithError(failure)
	p.upload = nil
	return <-p.stored
}

func removeEach(ctx context.Context, store *storage.Store, files []storage.Info) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for _, file := range files {
		group.Go(func() error { return store.RemoveAll(ctx, file.Path) })
	}
	return group.Wait()
}
