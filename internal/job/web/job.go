package web

import (
	"context"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/history/eventlog"
)

const defaultLines, maxLines = 500, 10_000

// OutputPath is the last thing that a page fetches after it has learnt of the job's end.
const OutputPath = "output.json"

// A Job is the site of one job: its page, job.json and output.json.
type Job struct {
	Summary func(context.Context) (*history.Summary, error)
	Output  *eventlog.Browser
	// Board returns TensorBoard's URL, or "" if that is not running. Only a master sets it, so it also marks the site
	// as live.
	Board func() string
}

func (j Job) ServeHTTP(reply http.ResponseWriter, call *http.Request) {
	if rest, isBoard := strings.CutPrefix(call.URL.Path, "tensorboard/"); isBoard && j.Board != nil {
		relayBoard(reply, withPath(call, rest), j.Board())
		return
	}
	switch call.URL.Path {
	case "job.json":
		summary, err := j.Summary(call.Context())
		serveJSON(reply, struct {
			Version int  `json:"version"`
			Live    bool `json:"live"`
			*history.Summary
		}{apiVersion, j.Board != nil, summary}, err)
	case OutputPath:
		var excerpt eventlog.Excerpt
		query, err := parseQuery(call.URL.Query())
		if err == nil {
			excerpt, err = j.Output.Read(call.Context(), query)
		}
		serveJSON(reply, struct {
			Version int `json:"version"`
			eventlog.Excerpt
		}{apiVersion, excerpt}, err)
	default:
		serveFile(reply, call, "job.html")
	}
}

func parseQuery(values url.Values) (query eventlog.Query, err error) {
	query = eventlog.Query{Task: values.Get("task"), Stream: values.Get("stream"), Text: values.Get("text")}
	if values.Has("hex") {
		text, err := hex.DecodeString(values.Get("hex"))
		query.Text = string(text)
		if err != nil {
			return query, badRequest{fmt.Errorf("hex must be the text's UTF-8 in hexadecimal: %w", err)}
		}
	}
	if query.Stream != "" && query.Stream != history.Stdout && query.Stream != history.Stderr {
		return query, badRequest{fmt.Errorf("stream is %q, but must be stdout or stderr", query.Stream)}
	}
	for name, position := range map[string]*history.Position{"after": &query.After, "before": &query.Before} {
		if text := values.Get(name); text != "" {
			if _, err := fmt.Sscanf(text+"\n", "%d-%d\n", &position.Attempt, &position.Sequence); err != nil {
				return query, badRequest{
					fmt.Errorf("%s is %q, but must be a line's attempt and seq, such as 1-250", name, text),
				}
			}
		}
	}
	query.Lines, err = parseCount(values, "lines", defaultLines, maxLines)
	return query, err
}

func parseCount(values url.Values, name string, fallback, limit int) (int, error) {
	if !values.Has(name) {
		return fallback, nil
	}
	count, err := strconv.Atoi(values.Get(name))
	if err != nil || count < 1 || count > limit {
		return 0, badRequest{fmt.Errorf("%s is %q, but must be a number from 1 to %d", name, values.Get(name), limit)}
	}
	return count, nil
}
