package yarn

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// Report is what the ResourceManager knows of an application.
type Report struct {
	ID               ApplicationID
	Name, User, Type string
	// Queue is where the application is, which placement rules may have chosen.
	Queue string
	// Tags are sorted. Submit puts them in lower case.
	Tags []string
	// Started is when it was submitted. Finished is zero until it has ended.
	Started, Finished time.Time

	State       State
	FinalStatus FinalStatus
	Diagnostics string
	// Attempt is the current master's number, from 1. It is 0 until there is one.
	Attempt     int
	TrackingURL string
}

// Report returns an application's current state.
func (c *Client) Report(ctx context.Context, id ApplicationID) (Report, error) {
	report, err := c.report(ctx, id)
	if err != nil {
		return Report{}, fmt.Errorf("look up %s: %w", id, err)
	}
	return report, nil
}

func (c *Client) report(ctx context.Context, id ApplicationID) (Report, error) {
	var response wire.ReportResponse
	if err := c.call(ctx, "getApplicationReport", &wire.ReportRequest{Id: id.toWire()}, &response); err != nil {
		return Report{}, err
	}
	return reportFromWire(response.GetReport()), nil
}

// Applications returns a user's applications with a tag, oldest first, as far back as the
// ResourceManager remembers. An empty user or tag matches any.
func (c *Client) Applications(ctx context.Context, user, tag string) ([]Report, error) {
	var request wire.ApplicationsRequest
	if user != "" {
		request.Users = []string{user}
	}
	if tag != "" {
		request.Tags = []string{strings.ToLower(tag)}
	}
	var response wire.ApplicationsResponse
	if err := c.call(ctx, "getApplications", &request, &response); err != nil {
		return nil, fmt.Errorf("list YARN's applications: %w", err)
	}
	var reports []Report
	for _, report := range response.GetReports() {
		reports = append(reports, reportFromWire(report))
	}
	slices.SortFunc(reports, func(a, b Report) int {
		return cmp.Or(cmp.Compare(a.ID.ClusterTimestamp, b.ID.ClusterTimestamp),
			cmp.Compare(a.ID.Sequence, b.ID.Sequence))
	})
	return reports, nil
}

func reportFromWire(report *wire.ReportResponse_Report) Report {
	trackingURL := report.GetTrackingUrl()
	if trackingURL == "N/A" {
		trackingURL = ""
	}
	return Report{
		ID:          applicationIDFromWire(report.GetId()),
		Name:        report.GetName(),
		User:        report.GetUser(),
		Type:        report.GetType(),
		Queue:       report.GetQueue(),
		Tags:        slices.Sorted(slices.Values(report.GetTags())),
		Started:     timeFromWire(report.GetStartedMs()),
		Finished:    timeFromWire(report.GetFinishedMs()),
		State:       State(report.GetState()),
		FinalStatus: FinalStatus(report.GetFinalStatus()),
		Diagnostics: rpc.WithoutStackTraces(report.GetDiagnostics()),
		Attempt:     max(0, int(report.GetAttempt().GetNumber())),
		TrackingURL: trackingURL,
	}
}

func timeFromWire(ms int64) time.Time {
	if ms <= 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms)
}
