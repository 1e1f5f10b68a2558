package eventlog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A format is a file's first line.
type format struct {
	Name    string `json:"format"`
	Version int    `json:"version"`
}

var (
	eventFormat  = format{"treadle-history", 1}
	seriesFormat = format{"treadle-series", 1}
)

// A seriesLine has either a track or the accounts of the job's feeds.
type seriesLine struct {
	*history.Track
	Feeds []account.Feed `json:"feeds,omitempty"`
}

func encodeSeries(tracks []history.Track, feeds []account.Feed) ([]byte, error) {
	var lines []seriesLine
	for i := range tracks {
		lines = append(lines, seriesLine{Track: &tracks[i]})
	}
	if len(feeds) > 0 {
		lines = append(lines, seriesLine{Feeds: feeds})
	}
	return encodeLines(seriesFormat, lines)
}

func encodeLines[Line any](kind format, lines []Line) ([]byte, error) {
	var content bytes.Buffer
	encoder := json.NewEncoder(&content)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(kind)
	for i := 0; i < len(lines) && err == nil; i++ {
		err = encoder.Encode(&lines[i])
	}
	return content.Bytes(), err
}

// decodeLines decodes a segment. If a crash has cut the file short, or filled its end with zeros, it returns the
// lines that are whole.
func decodeLines[Line any](kind format, content []byte) (lines []Line, _ error) {
	number := 0
	for text := range bytes.Lines(content) {
		if !bytes.HasSuffix(text, []byte("\n")) && !json.Valid(text) && (text[0] == '{' || text[0] == 0) {
			break
		}
		number++
		if number > 1 {
			var line Line
			if err := json.Unmarshal(text, &line); err != nil {
				return nil, fmt.Errorf("line %d is damaged; without this file, the rest of the history opens: %w",
					number, err)
			}
			lines = append(lines, line)
			continue
		}
		var header format
		if err := json.Unmarshal(text, &header); err != nil || header.Name != kind.Name {
			return nil, errors.New("it is not a segment of a job's history")
		}
		if header.Version > kind.Version {
			return nil, fmt.Errorf("it has format version %d, which needs a newer Treadle", header.Version)
		}
	}
	return lines, nil
}

// A formatError is a fault in a file's content, so reading the file again will not help.
type formatError struct{ error }

func readLines[Line any](ctx context.Context, store *storage.Store, path string, kind format) ([]Line, error) {
	content, err := store.ReadFile(ctx, path)
	if err != nil {
		return nil, err
	}
	lines, err := decodeLines[Line](kind, content)
	if err != nil {
		return nil, formatError{fmt.Errorf("cannot read %s: %w", path, err)}
	}
	return lines, nil
}
