package eventlog

import (
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/shard/account"
)

// Hide masks the given secrets in all that is stored of the log or shown on a page. Only callers of [Log.After] and
// [Log.Events], who hold the job's key, see them. It must be called before the first event is appended.
func (l *Log) Hide(secrets *strings.Replacer) { l.secrets = secrets }

// PublicEvents is [Log.Events] with secrets masked.
func (l *Log) PublicEvents() []history.Event { return l.maskAll(l.Events()) }

func (l *Log) maskAll(events []history.Event) []history.Event {
	for i := range events {
		l.mask(&events[i])
	}
	return events
}

func (l *Log) mask(event *history.Event) {
	if l.secrets == nil {
		return
	}
	event.Text = l.secrets.Replace(event.Text)
	event.Advice = l.secrets.Replace(event.Advice)
	event.Shortfalls = slices.Clone(event.Shortfalls)
	for i, shortfall := range event.Shortfalls {
		event.Shortfalls[i].Folder = l.secrets.Replace(shortfall.Folder)
	}
	event.Feeds = l.MaskFeeds(event.Feeds)
	if event.Exit != nil {
		exit := *event.Exit
		exit.Stderr = slices.Clone(exit.Stderr)
		event.Exit = &exit
		for i, line := range exit.Stderr {
			exit.Stderr[i] = l.secrets.Replace(line)
		}
	}
}

// MaskFeeds returns accounts with secrets masked. A feed's name may be a path that has one.
func (l *Log) MaskFeeds(feeds []account.Feed) []account.Feed {
	if l.secrets == nil {
		return feeds
	}
	feeds = slices.Clone(feeds)
	for i, feed := range feeds {
		feeds[i].Name = l.secrets.Replace(feed.Name)
		feeds[i].Repeated = l.maskCauses(feed.Repeated)
		feeds[i].Undelivered = l.maskCauses(feed.Undelivered)
	}
	return feeds
}

func (l *Log) maskCauses(causes []account.Cause) []account.Cause {
	causes = slices.Clone(causes)
	for i, cause := range causes {
		causes[i].Text = l.secrets.Replace(cause.Text)
	}
	return causes
}
